#include "formats/arrays/array_files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/suggest.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/core/bytes.h"
#include "formats/zip/zip_entry.h"

namespace firstdiff {
namespace {

enum class ArrayFileKind { kNpy, kNpz, kSafetensors, kFolder, kUnknown };

// The contents decide, because downloads and caches often lose the extension.
ArrayFileKind array_file_kind(const std::filesystem::path& path) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) {
    return ArrayFileKind::kFolder;
  }
  const std::string head = read_text(*file_bytes(path), 0, 9);
  if (head.starts_with("\x93NUMPY")) return ArrayFileKind::kNpy;
  if (starts_as_zip(head)) return ArrayFileKind::kNpz;
  return head.size() == 9 && head[8] == '{' ? ArrayFileKind::kSafetensors : ArrayFileKind::kUnknown;
}

ArrayListing list_npz(const std::filesystem::path& path) {
  const ZipUnpacker unpacker;
  ArrayListing listing;
  bool has_pickle = false;
  for (const ZipEntry& entry : list_zip(file_bytes(path), path.string())) {
    has_pickle |= entry.name.ends_with(".pkl");
    if (!entry.name.ends_with(".npy")) continue;
    const std::string what = text("'{}' in {}", printable(entry.name), path.string());
    const std::string name = entry.name.substr(0, entry.name.size() - 4);
    if (listing.has(name)) fail("{} occurs twice", what);
    listing.add(name, [&] {
      return parse_npy(zip_head(entry, kNpyHeadBytes, what), unpacker.open(entry, what), what);
    });
  }
  if (listing.arrays.empty() && listing.unreadable.empty()) {
    fail("{} is a zip archive that holds no .npy file{}", path.string(),
         has_pickle ? "; save PyTorch tensors as npz or safetensors" : "");
  }
  return listing;
}

ArrayListing list_npy_folder(const std::filesystem::path& folder) {
  ArrayListing listing;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".npy" || entry->is_directory(error)) continue;
    if (entry->path().filename().string().starts_with("._")) continue;  // macOS's attributes.
    listing.add(entry->path().lexically_relative(folder).replace_extension().generic_string(),
                [&] { return open_npy(entry->path()); });
  }
  if (error) fail("cannot list {}: {}", folder.string(), error.message());
  if (listing.arrays.empty() && listing.unreadable.empty())
    fail("the folder {} holds no .npy file", folder.string());
  return listing;
}

TensorType type_in_npy(const TensorType& type) {
  if (type.dtype == DType::kFloat4Pair) return {DType::kUInt8, type.shape};
  const bool widens = type.dtype == DType::kBFloat16 || is_float8(type.dtype);
  return {widens ? DType::kFloat32 : type.dtype, type.shape};
}

class NpyFileBytes final : public Array {
 public:
  NpyFileBytes(std::string header, ArrayPtr array)
      : Array(bytes_type(std::ssize(header) + byte_count(type_in_npy(array->type())))),
        header_(std::move(header)),
        array_(std::move(array)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < 0 || std::ssize(out) > byte_count(type()) - offset) {
      fail("read of {} bytes at {} from a file of {}", out.size(), offset, byte_count(type()));
    }
    for (; offset < std::ssize(header_) && !out.empty(); out = out.subspan(1)) {
      out.front() = static_cast<std::byte>(header_[static_cast<size_t>(offset++)]);
    }
    if (out.empty()) return;
    offset -= std::ssize(header_);
    const int64_t width = size_of(type_in_npy(array_->type()).dtype);
    const std::string values =
        elements(offset / width, (offset + std::ssize(out) + width - 1) / width);
    std::memcpy(out.data(), values.data() + offset % width, out.size());
  }

  void release() const override { array_->release(); }

 private:
  [[nodiscard]] std::string elements(int64_t first, int64_t end) const {
    const DType dtype = array_->type().dtype;
    std::string values = read_text(*array_, first * size_of(dtype), (end - first) * size_of(dtype));
    if (dtype != DType::kBFloat16) return values;
    // A bfloat16 is the upper half of a float32, NaN payload and all.
    std::string wide(2 * values.size(), '\0');
    for (size_t i = 0; i < values.size(); ++i) wide[i / 2 * 4 + 2 + i % 2] = values[i];
    return wide;
  }

  std::string header_;
  ArrayPtr array_;
};

void write_npy_contents(std::ofstream& file, const std::filesystem::path& path,
                        const Array& array) {
  const ArrayPtr bytes = npy_file_bytes(ArrayPtr(ArrayPtr(), &array));  // Borrowed, not owned.
  const int64_t total = byte_count(bytes->type());
  for (int64_t offset = 0; offset < total && file.good(); offset += kChunkBytes) {
    file << read_text(*bytes, offset, kChunkBytes);
  }
  if (file.good()) file.close();
  if (!file) fail("cannot write {}: {}", path.string(), std::generic_category().message(errno));
}

}  // namespace

ArrayPtr open_npy(const std::filesystem::path& path) {
  const ArrayPtr bytes = file_bytes(path);
  return parse_npy(read_text(*bytes, 0, kNpyHeadBytes), bytes, path.string());
}

ArrayListing list_arrays(const std::filesystem::path& path) {
  switch (array_file_kind(path)) {
    case ArrayFileKind::kFolder: return list_npy_folder(path);
    case ArrayFileKind::kNpz: return list_npz(path);
    case ArrayFileKind::kSafetensors: return parse_safetensors(file_bytes(path), path.string());
    case ArrayFileKind::kNpy:
      fail("{} holds one array without a name; an npz or safetensors file is needed here",
           path.string());
    default:
      fail("{} is neither an npz nor a safetensors file{}", path.string(),
           lfs_hint(read_text(*file_bytes(path), 0, 64)));
  }
}

std::map<std::string, ArrayPtr> open_arrays(const std::filesystem::path& path) {
  ArrayListing listing = list_arrays(path);
  if (listing.arrays.empty() && !listing.unreadable.empty())
    throw Error(listing.unreadable.begin()->second);
  return std::move(listing.arrays);
}

ArrayPtr ArrayFiles::open(const std::filesystem::path& path, const std::string& key,
                          UnnamedArray unnamed) {
  auto known = files_.find(path);
  if (known == files_.end()) {
    const ArrayFileKind kind = array_file_kind(path);
    if (kind == ArrayFileKind::kNpy ||
        (kind == ArrayFileKind::kUnknown && path.extension() == ".npy")) {
      return open_npy(path);
    }
    known = files_.emplace(path, list_arrays(path)).first;
  }
  const ArrayListing& listing = known->second;
  const std::map<std::string, ArrayPtr>& arrays = listing.arrays;
  if (const auto found = arrays.find(key); found != arrays.end()) return found->second;
  listing.require_readable(key);
  if (unnamed == UnnamedArray::kAccepted && listing.has_one_unnamed() && !key.starts_with("arr_")) {
    listing.require_readable(kUnnamedArray);
    const std::string& taker = unnamed_array_keys_.try_emplace(canonical(path), key).first->second;
    if (taker == key) return arrays.at(kUnnamedArray);
    fail(
        "{0} has no array '{1}' or '{2}', and its one unnamed array cannot be both; name them, as "
        "in "
        "numpy.savez(file, {1}=..., {2}=...)",
        path.string(), printable(taker), printable(key));
  }
  fail("{} has no array '{}'; {}", path.string(), printable(key), suggest(key, keys_of(arrays)));
}

ArrayPtr npy_file_bytes(ArrayPtr array) {
  std::string header = npy_header(type_in_npy(array->type()));
  if (is_float8(array->type().dtype)) array = converted(std::move(array), DType::kFloat32);
  return std::make_shared<NpyFileBytes>(std::move(header), std::move(array));
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  std::ofstream file(path, std::ios::binary);
  if (!file) fail("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  try {
    write_npy_contents(file, path, array);
  } catch (...) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(std::filesystem::symlink_status(path, ignored))) {
      std::filesystem::remove(path, ignored);
    }
    throw;
  }
}

}  // namespace firstdiff
