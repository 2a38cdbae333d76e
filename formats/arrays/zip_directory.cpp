#include "formats/arrays/zip_directory.h"

#include <algorithm>

#include "formats/arrays/bytes.h"
#include "formats/error.h"

namespace firstdiff {
namespace {

constexpr int64_t kZip64Marker = 0xFFFFFFFF;  // A field that has its value in the zip64 extra.

// Reads the fields of zip records in turn, never past the end.
class ZipCursor {
 public:
  ZipCursor(std::string bytes, const std::string& what) : bytes_(std::move(bytes)), what_(what) {}

  [[nodiscard]] bool done() const { return at_ == bytes_.size(); }

  std::string take(int64_t count) {
    if (std::cmp_greater(count, bytes_.size() - at_)) damaged();
    std::string taken = bytes_.substr(at_, static_cast<size_t>(count));
    at_ += taken.size();
    return taken;
  }

  int64_t number(size_t width) {
    const auto value =
        static_cast<int64_t>(little_endian(take(static_cast<int64_t>(width)), 0, width));
    if (value < 0) damaged();
    return value;
  }

  void expect(std::string_view signature) {
    if (number(4) != static_cast<int64_t>(little_endian(signature, 0, 4))) damaged();
  }

  [[noreturn]] void damaged() const { fail("{} is damaged: its zip directory is invalid", what_); }

 private:
  std::string bytes_;
  size_t at_ = 0;
  const std::string& what_;
};

// The central directory, found through the records at the end of the archive.
std::string central_directory(const Array& archive, const std::string& what) {
  constexpr int64_t kLocatorBytes = 20;
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kTailBytes = kLocatorBytes + kEndBytes + 65535;  // With the longest comment.
  const int64_t total = byte_count(archive.type());
  const std::string tail = read_text(archive, std::max<int64_t>(total - kTailBytes, 0), kTailBytes);
  const size_t at =
      tail.size() < kEndBytes ? std::string::npos : tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (at == std::string::npos) fail("{} is truncated: its zip directory is missing", what);

  ZipCursor end(tail.substr(at + 12), what);
  int64_t size = end.number(4);
  int64_t start = end.number(4);
  if (at >= kLocatorBytes && tail.compare(at - kLocatorBytes, 4, "PK\6\7") == 0) {
    ZipCursor locator(tail.substr(at - kLocatorBytes + 8), what);
    ZipCursor end64(read_text(archive, locator.number(8), 56), what);
    end64.expect("PK\6\6");
    end64.take(36);
    size = end64.number(8);
    start = end64.number(8);
  }
  if (start > total || size > total - start) end.damaged();
  return read_text(archive, start, size);
}

// `fields` are in the order that the zip64 extra gives them.
void widen_to_zip64(ZipCursor extras, std::initializer_list<int64_t*> fields) {
  if (std::none_of(fields.begin(), fields.end(), [](auto* f) { return *f == kZip64Marker; }))
    return;
  while (extras.number(2) != 1) extras.take(extras.number(2));
  extras.take(2);
  for (int64_t* field : fields) {
    if (*field == kZip64Marker) *field = extras.number(8);
  }
}

int64_t zip_data_offset(const Array& archive, int64_t local_header, const std::string& what) {
  ZipCursor header(read_text(archive, local_header, 30), what);
  header.expect("PK\3\4");
  header.take(22);
  const int64_t name_bytes = header.number(2);
  return local_header + 30 + name_bytes + header.number(2);
}

ZipEntry next_zip_entry(ZipCursor& directory, const ArrayPtr& archive, const std::string& what) {
  ZipEntry entry;
  directory.expect("PK\1\2");
  directory.take(4);  // Versions.
  const bool encrypted = directory.number(2) % 2 == 1;
  const int64_t method = directory.number(2);
  directory.take(4);  // Time and date.
  entry.crc = static_cast<uint32_t>(directory.number(4));
  int64_t packed_size = directory.number(4);
  entry.size = directory.number(4);
  const int64_t name_bytes = directory.number(2);
  const int64_t extra_bytes = directory.number(2);
  const int64_t comment_bytes = directory.number(2);
  directory.take(8);  // Disk and permissions.
  int64_t local_header = directory.number(4);
  entry.name = directory.take(name_bytes);
  widen_to_zip64({directory.take(extra_bytes), what}, {&entry.size, &packed_size, &local_header});
  directory.take(comment_bytes);

  entry.deflated = method == 8;
  if (encrypted || (method != 0 && !entry.deflated)) {
    fail("'{}' in {} is {}; only stored and deflated entries can be read", printable(entry.name),
         what, encrypted ? "encrypted" : text("packed with zip method {}", method));
  }
  constexpr int64_t kBestDeflateRatio = 1032;
  if (entry.deflated ? entry.size / kBestDeflateRatio > packed_size : entry.size != packed_size) {
    directory.damaged();
  }
  entry.packed = typed_view(archive, zip_data_offset(*archive, local_header, what),
                            bytes_type(packed_size), what);
  return entry;
}

}  // namespace

std::vector<ZipEntry> list_zip(const ArrayPtr& archive, const std::string& what) {
  std::vector<ZipEntry> entries;
  for (ZipCursor directory(central_directory(*archive, what), what); !directory.done();) {
    ZipEntry entry = next_zip_entry(directory, archive, what);
    if (!entry.name.ends_with('/')) entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace firstdiff
