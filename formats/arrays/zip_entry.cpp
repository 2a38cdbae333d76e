#include "formats/arrays/zip_entry.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>

#include "formats/arrays/bytes.h"
#include "formats/error.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestUnpackedInMemory = 32 * kChunkBytes;
constexpr size_t kEntriesKeptUnpacked = 8;

// The unpacked bytes of an entry, from first to last.
class ZipStream {
 public:
  ZipStream(const ZipEntry& entry, const std::string& what) : entry_(entry), what_(what) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) fail<OutOfMemory>("cannot unpack {}", what_);
  }
  ZipStream(const ZipStream&) = delete;
  ZipStream& operator=(const ZipStream&) = delete;
  ~ZipStream() { inflateEnd(&stream_); }

  // `out` is at most kChunkBytes long.
  void read(std::span<std::byte> out) {
    if (!entry_.deflated) {
      entry_.packed->read(consumed_, out);
      consumed_ += std::ssize(out);
      return;
    }
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) {
        fail("{} is damaged: it cannot be decompressed", what_);
      }
    }
  }

 private:
  void refill() {
    input_ = read_text(*entry_.packed, consumed_, kChunkBytes / 8);
    consumed_ += std::ssize(input_);
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  const ZipEntry& entry_;
  const std::string& what_;
  z_stream stream_{};
  std::string input_;
  int64_t consumed_ = 0;
};

// Hands all of the entry to `sink`, piece by piece, and then checks the CRC.
void unpack_checked(const ZipEntry& entry, const std::string& what,
                    const std::function<void(std::span<const std::byte>)>& sink) {
  ZipStream stream(entry, what);
  std::vector<std::byte> piece;
  uLong crc = 0;
  for (int64_t left = entry.size; left > 0; left -= kChunkBytes) {
    piece.resize(static_cast<size_t>(std::min(left, kChunkBytes)));
    stream.read(piece);
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    sink(piece);
  }
  if (crc != entry.crc) fail("{} is damaged: its CRC does not match its contents", what);
}

// A temporary file that has no name, so that nothing is left behind however the process ends.
class SpillFile final : public Array {
 public:
  SpillFile(int64_t size, std::string what) : Array(bytes_type(size)), what_(std::move(what)) {
    std::error_code error;
    std::string name = std::filesystem::temp_directory_path(error) / "firstdiff-XXXXXX";
    if (error) failed(error.value());
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) failed(errno);
    unlink(name.c_str());
  }
  ~SpillFile() override { close(descriptor_); }

  void append(std::span<const std::byte> piece) const {
    while (!piece.empty())
      piece = piece.subspan(moved(write(descriptor_, piece.data(), piece.size())));
  }

  void read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const size_t count = moved(pread(descriptor_, out.data(), out.size(), offset));
      out = out.subspan(count);
      offset += static_cast<int64_t>(count);
    }
  }

 private:
  [[nodiscard]] size_t moved(ssize_t result) const {
    if (result == 0) failed(EIO);
    if (result < 0 && errno != EINTR) failed(errno);
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  }

  [[noreturn]] void failed(int error) const {
    fail("cannot unpack {} ({}) into the temporary folder: {}; set TMPDIR to another", what_,
         size_text(byte_count(type())), std::generic_category().message(error));
  }

  std::string what_;
  int descriptor_ = -1;
};

ArrayPtr unpack_zip_entry(const ZipEntry& entry, const std::string& what) {
  if (entry.size > kLargestUnpackedInMemory) {
    auto file = std::make_shared<SpillFile>(entry.size, what);
    unpack_checked(entry, what, [&](auto piece) { file->append(piece); });
    return file;
  }
  std::vector<std::byte> bytes;
  bytes.reserve(static_cast<size_t>(entry.size));
  unpack_checked(entry, what,
                 [&](auto piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
  return array_from_bytes(bytes_type(entry.size), std::move(bytes));
}

}  // namespace

// Owns the unpacked entries, so that a caller who never calls release() still holds only a few.
class ZipUnpacker::Recent {
 public:
  void keep(ArrayPtr unpacked) {
    const std::scoped_lock lock(mutex_);
    std::erase(entries_, unpacked);
    entries_.push_back(std::move(unpacked));
    if (entries_.size() > kEntriesKeptUnpacked) entries_.pop_front();
  }

  void drop(const ArrayPtr& unpacked) {
    const std::scoped_lock lock(mutex_);
    std::erase(entries_, unpacked);
  }

 private:
  std::mutex mutex_;
  std::deque<ArrayPtr> entries_;
};

class ZipUnpacker::Bytes final : public Array {
 public:
  Bytes(ZipEntry entry, std::string what, std::shared_ptr<Recent> recent)
      : Array(bytes_type(entry.size)),
        entry_(std::move(entry)),
        what_(std::move(what)),
        recent_(std::move(recent)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    contents()->read(offset, out);
  }

  void release() const override {
    const std::scoped_lock lock(mutex_);
    recent_->drop(contents_.lock());
  }

 private:
  ArrayPtr contents() const {
    const std::scoped_lock lock(mutex_);
    ArrayPtr bytes = contents_.lock();
    if (!bytes) {
      if (!entry_.deflated) unpack_checked(entry_, what_, [](auto /*piece*/) {});
      bytes = entry_.deflated ? unpack_zip_entry(entry_, what_) : entry_.packed;
      contents_ = bytes;
    }
    if (entry_.deflated) recent_->keep(bytes);
    return bytes;
  }

  ZipEntry entry_;
  std::string what_;
  std::shared_ptr<Recent> recent_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Array> contents_;
};

std::string zip_head(const ZipEntry& entry, int64_t count, const std::string& what) {
  std::string head(static_cast<size_t>(std::min({count, entry.size, kChunkBytes})), '\0');
  ZipStream(entry, what).read(std::as_writable_bytes(std::span(head)));
  return head;
}

ZipUnpacker::ZipUnpacker() : recent_(std::make_shared<Recent>()) {}

ArrayPtr ZipUnpacker::open(ZipEntry entry, std::string what) const {
  return std::make_shared<Bytes>(std::move(entry), std::move(what), recent_);
}

}  // namespace firstdiff
