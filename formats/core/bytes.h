// Files and parts of files as arrays of bytes, which the parsers read and then give a type.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "formats/core/array.h"

namespace firstdiff {

inline TensorType bytes_type(int64_t count) { return {DType::kUInt8, {count}}; }

/// The bytes of a regular file. It is opened for each read, so any number of these can exist.
ArrayPtr file_bytes(const std::filesystem::path& path);

/// The part of `bytes` from `offset` on, as values of `type`. `what` names it if it does not fit.
ArrayPtr typed_view(ArrayPtr bytes, int64_t offset, TensorType type, const std::string& what);

/// Up to `count` bytes from `offset` on: fewer where `bytes` ends.
std::string read_text(const Array& bytes, int64_t offset, int64_t count);

/// The little-endian integer of `width` bytes at `at`, which the caller has checked.
uint64_t little_endian(std::string_view bytes, size_t at, size_t width);

/// A sentence to append to an error if `head` starts a Git LFS pointer file; otherwise empty.
std::string lfs_hint(std::string_view head);

}  // namespace firstdiff
