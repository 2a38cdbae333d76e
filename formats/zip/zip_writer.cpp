#include "formats/zip/zip_writer.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "base/error.h"
#include "formats/core/bytes.h"

namespace firstdiff {
namespace {

constexpr int64_t kFull16 = 0xFFFF;  // A field with all bits set has its value in a zip64 record.
constexpr int64_t kFull32 = 0xFFFFFFFF;
constexpr int64_t kPlainZipVersion = 20;
constexpr int64_t kZip64Version = 45;

std::string zip_field(int64_t value, size_t width) {
  std::string bytes;
  for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

[[noreturn]] void fail_to_write_zip(int code) {
  fail("cannot write the zip file: {}", system_error_text(code));
}

class Deflater {
 public:
  Deflater() {
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      fail<OutOfMemory>("there is no memory to compress a zip entry");
    }
  }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream_); }

  std::string pack(std::string piece, bool last) {
    stream_.next_in = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_in = static_cast<uInt>(piece.size());
    std::string packed;
    do {
      constexpr uInt kStep = 1U << 16U;
      packed.resize(packed.size() + kStep);
      stream_.next_out = reinterpret_cast<Bytef*>(packed.data() + packed.size() - kStep);
      stream_.avail_out = kStep;
      deflate(&stream_, last ? Z_FINISH : Z_NO_FLUSH);
    } while (stream_.avail_out == 0);
    packed.resize(packed.size() - stream_.avail_out);
    return packed;
  }

 private:
  z_stream stream_{};
};

struct WrittenEntry {
  std::string name;
  bool deflated = false;
  int64_t header_offset = 0;
  int64_t size = 0;
  int64_t packed_size = 0;
  int64_t crc = 0;

  // It must be known before the entry is packed, and deflate can add a little.
  [[nodiscard]] bool zip64() const { return std::max(size + size / 256, header_offset) >= kFull32; }
  [[nodiscard]] std::string narrow(int64_t value) const {
    return zip_field(zip64() ? kFull32 : value, 4);
  }

  [[nodiscard]] std::string extra(std::initializer_list<int64_t> values) const {
    if (!zip64()) return {};
    std::string bytes = zip_field(1, 2) + zip_field(8 * std::ssize(values), 2);
    for (const int64_t value : values) bytes += zip_field(value, 8);
    return bytes;
  }

  // What the local header and the directory have in common.
  [[nodiscard]] std::string description(const std::string& extra_fields) const {
    constexpr int64_t kUtf8Names = 1 << 11;
    constexpr int64_t kFirstDayOf1980 = 0x21;
    return zip_field(zip64() ? kZip64Version : kPlainZipVersion, 2) + zip_field(kUtf8Names, 2) +
           zip_field(deflated ? Z_DEFLATED : 0, 2) + zip_field(0, 2) +
           zip_field(kFirstDayOf1980, 2) + zip_field(crc, 4) + narrow(packed_size) + narrow(size) +
           zip_field(std::ssize(name), 2) + zip_field(std::ssize(extra_fields), 2);
  }

  [[nodiscard]] std::string local_header() const {
    const std::string fields = extra({size, packed_size});
    return "PK\3\4" + description(fields) + name + fields;
  }

  [[nodiscard]] std::string directory_record() const {
    constexpr int64_t kMadeOnUnix = 3 << 8;
    constexpr int64_t kRegularFileMode = 0100644;
    const std::string fields = extra({size, packed_size, header_offset});
    return "PK\1\2" + zip_field(kMadeOnUnix + kZip64Version, 2) + description(fields) +
           zip_field(0, 6) + zip_field(kRegularFileMode << 16, 4) + narrow(header_offset) + name +
           fields;
  }
};

}  // namespace

ZipWriter::ZipWriter(const std::filesystem::path& path)
    : file_(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (!file_.is_open()) fail_to_write_zip(errno);
}

void ZipWriter::add(const std::string& name, const Array& bytes, bool deflate) {
  check_name(name);
  WrittenEntry entry{name, deflate, end_, byte_count(bytes.type())};
  append(entry.local_header());
  const int64_t start = end_;
  std::optional<Deflater> deflater;
  if (deflate) deflater.emplace();
  int64_t done = 0;
  do {
    std::string piece = read_text(bytes, done, kChunkBytes);
    done += std::ssize(piece);
    entry.crc = static_cast<int64_t>(crc32_z(
        static_cast<uLong>(entry.crc), reinterpret_cast<const Bytef*>(piece.data()), piece.size()));
    append(deflater ? deflater->pack(std::move(piece), done == entry.size) : std::move(piece));
  } while (done < entry.size);
  bytes.release();
  entry.packed_size = end_ - start;
  write_at(entry.header_offset, entry.local_header());
  directory_ += entry.directory_record();
}

void ZipWriter::add_file(const std::string& name, const std::filesystem::path& file, bool deflate) {
  add(name, *file_bytes(file), deflate);
}

void ZipWriter::add_text(const std::string& name, std::string_view contents) {
  const auto bytes = std::as_bytes(std::span(contents));
  add(name, *array_from_bytes(bytes_type(std::ssize(bytes)), {bytes.begin(), bytes.end()}), true);
}

void ZipWriter::finish() {
  const int64_t count = std::ssize(names_);
  const int64_t size = std::ssize(directory_);
  const int64_t start = end_;
  append(directory_);
  if (count >= kFull16 || end_ >= kFull32) {
    const std::string locator = "PK\6\7" + zip_field(0, 4) + zip_field(end_, 8) + zip_field(1, 4);
    append("PK\6\6" + zip_field(44, 8) + zip_field(kZip64Version, 2) + zip_field(kZip64Version, 2) +
           zip_field(0, 8) + zip_field(count, 8) + zip_field(count, 8) + zip_field(size, 8) +
           zip_field(start, 8) + locator);
  }
  const std::string narrow_count = zip_field(std::min(count, kFull16), 2);
  append("PK\5\6" + zip_field(0, 4) + narrow_count + narrow_count +
         zip_field(std::min(size, kFull32), 4) + zip_field(std::min(start, kFull32), 4) +
         zip_field(0, 2));
  if (!file_.close()) fail_to_write_zip(errno);
}

// Whoever unpacks the archive must not get a file outside its folder.
void ZipWriter::check_name(const std::string& name) {
  const std::string framed = "/" + name + "/";
  if (std::ssize(name) > kFull16 || name != printable(name) ||
      framed.find("//") != std::string::npos || framed.find("/../") != std::string::npos ||
      name.find('\\') != std::string::npos) {
    fail("'{}' cannot be the name of a zip entry: it is not a plain relative path",
         printable(name));
  }
  if (!names_.insert(name).second) fail("the zip file already has an entry '{}'", name);
}

void ZipWriter::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_to_write_zip(count == 0 ? ENOSPC : errno);
    bytes.remove_prefix(static_cast<size_t>(count));
    offset += count;
  }
}

void ZipWriter::append(std::string_view bytes) {
  write_at(end_, bytes);
  end_ += std::ssize(bytes);
}

}  // namespace firstdiff
