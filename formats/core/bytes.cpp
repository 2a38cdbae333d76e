#include "formats/core/bytes.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"

namespace firstdiff {
namespace {

std::ifstream open_for_reading(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot open {}: {}", path.string(), std::generic_category().message(errno));
  return file;
}

class FileBytes final : public Array {
 public:
  FileBytes(std::filesystem::path path, int64_t size)
      : Array(bytes_type(size)), path_(std::move(path)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    std::ifstream file = open_for_reading(path_);
    if (!file.seekg(offset).read(reinterpret_cast<char*>(out.data()), std::ssize(out))) {
      fail("cannot read {} bytes at offset {} of {}; was the file changed while in use?",
           out.size(), offset, path_.string());
    }
  }

 private:
  std::filesystem::path path_;
};

class TypedView final : public Array {
 public:
  TypedView(ArrayPtr bytes, int64_t start, TensorType type)
      : Array(std::move(type)), bytes_(std::move(bytes)), start_(start) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < 0 || std::ssize(out) > byte_count(type()) - offset) {
      fail("read of {} bytes at {} from a {} array", out.size(), offset, type_text(type()));
    }
    if (!out.empty()) bytes_->read(start_ + offset, out);
  }

  void release() const override { bytes_->release(); }

 private:
  ArrayPtr bytes_;
  int64_t start_;
};

}  // namespace

ArrayPtr file_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) fail("cannot open {}: {}", path.string(), error.message());
  if (!std::filesystem::is_regular_file(status)) {
    fail("cannot read {}: it is {}", path.string(),
         std::filesystem::is_directory(status) ? "a folder" : "not a regular file");
  }
  const std::streamoff size = open_for_reading(path).seekg(0, std::ios::end).tellg();
  return std::make_shared<FileBytes>(std::filesystem::absolute(path), size);
}

ArrayPtr typed_view(ArrayPtr bytes, int64_t offset, TensorType type, const std::string& what) {
  const int64_t size = byte_count(bytes->type());
  if (offset < 0 || offset > size || byte_count(type) > size - offset) {
    fail("{} is truncated: {} needs {} bytes from offset {} on, but there are only {} in all", what,
         type_text(type), byte_count(type), offset, size);
  }
  return std::make_shared<TypedView>(std::move(bytes), offset, std::move(type));
}

std::string read_text(const Array& bytes, int64_t offset, int64_t count) {
  const int64_t available = std::min(count, byte_count(bytes.type()) - offset);
  if (offset < 0 || available <= 0) return {};
  std::string result(static_cast<size_t>(available), '\0');
  bytes.read(offset, std::as_writable_bytes(std::span(result)));
  return result;
}

uint64_t little_endian(std::string_view bytes, size_t at, size_t width) {
  uint64_t value = 0;
  for (size_t i = width; i-- > 0;) value = value << 8U | static_cast<uint8_t>(bytes.at(at + i));
  return value;
}

std::string lfs_hint(std::string_view head) {
  return head.starts_with("version https://git-lfs")
             ? ". It is a Git LFS pointer: run `git lfs pull` to get the real file"
             : "";
}

}  // namespace firstdiff
