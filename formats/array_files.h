// Arrays in npy, npz and safetensors files. Values are read on demand, not when a file is opened.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/arrays/listing.h"

namespace firstdiff {

ArrayPtr open_npy(const std::filesystem::path& path);

/// The entries of an .npz or .safetensors file, or of a folder of .npy files, by name.
ArrayListing list_arrays(const std::filesystem::path& path);

/// Those of them that can be read. Throws if none can.
std::map<std::string, ArrayPtr> open_arrays(const std::filesystem::path& path);

/// Takes single arrays from files, and lists each file only once.
class ArrayFiles {
 public:
  /// An .npy file, or the entry `key` of anything that list_arrays() reads, or else an npz file's
  /// only array if that has no name.
  ArrayPtr open(const std::filesystem::path& path, const std::string& key);

 private:
  std::map<std::filesystem::path, ArrayListing> files_;
};

/// The bytes of the array's .npy file, made as they are read. npy has no bfloat16, so that becomes
/// float32, which holds it exactly.
ArrayPtr npy_file_bytes(ArrayPtr array);

/// Writes those bytes in pieces.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace firstdiff
