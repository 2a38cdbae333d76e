#include "formats/zip/zip_entry.h"

#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>

#include "base/error.h"
#include "formats/core/bytes.h"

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

[[noreturn]] void fail_to_spill(const std::string& what, int64_t size, int code) {
  fail("cannot unpack {} ({}) into the temporary folder: {}; set TMPDIR to another", what,
       size_text(size), system_error_text(code));
}

// The bytes that one read or write moved.
size_t spilled_bytes(ssize_t result, const std::string& what, int64_t size) {
  if (result == 0) fail_to_spill(what, size, EIO);
  if (result < 0 && errno != EINTR) fail_to_spill(what, size, errno);
  return static_cast<size_t>(std::max<ssize_t>(result, 0));
}

OwnedDescriptor create_spill_file(const std::string& what, int64_t size) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) fail_to_spill(what, size, error.value());
  OwnedDescriptor file = nameless_file_in(folder);
  if (!file.is_open()) fail_to_spill(what, size, errno);
  struct statvfs disk {};  // Some file systems state no size at all.
  if (fstatvfs(file.get(), &disk) == 0 && disk.f_blocks > 0 && disk.f_frsize > 0 &&
      static_cast<uint64_t>(size) / disk.f_frsize > disk.f_bavail) {
    fail_to_spill(what, size, ENOSPC);
  }
  return file;
}

class SpillFile final : public Array {
 public:
  SpillFile(const ZipEntry& entry, std::string what)
      : Array(bytes_type(entry.size)),
        what_(std::move(what)),
        file_(unpack_to_nameless_file(entry, what_)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const size_t count = spilled_bytes(pread(file_.get(), out.data(), out.size(), offset), what_,
                                         byte_count(type()));
      out = out.subspan(count);
      offset += static_cast<int64_t>(count);
    }
  }

 private:
  std::string what_;
  OwnedDescriptor file_;
};

ArrayPtr unpack_zip_entry(const ZipEntry& entry, const std::string& what) {
  if (entry.size > kLargestUnpackedInMemory) return std::make_shared<SpillFile>(entry, what);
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
      if (!entry_.deflated) check_zip_crc(entry_, what_);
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

void check_zip_crc(const ZipEntry& entry, const std::string& what) {
  unpack_checked(entry, what, [](auto /*piece*/) {});
}

OwnedDescriptor unpack_to_nameless_file(const ZipEntry& entry, const std::string& what) {
  OwnedDescriptor file = create_spill_file(what, entry.size);
  unpack_checked(entry, what, [&](std::span<const std::byte> piece) {
    while (!piece.empty()) {
      piece = piece.subspan(
          spilled_bytes(write(file.get(), piece.data(), piece.size()), what, entry.size));
    }
  });
  return file;
}

ZipUnpacker::ZipUnpacker() : recent_(std::make_shared<Recent>()) {}

ArrayPtr ZipUnpacker::open(ZipEntry entry, std::string what) const {
  return std::make_shared<Bytes>(std::move(entry), std::move(what), recent_);
}

}  // namespace firstdiff
