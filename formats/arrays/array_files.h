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

/// The entries of list_arrays() that can be read. Throws if none can.
std::map<std::string, ArrayPtr> open_arrays(const std::filesystem::path& path);

/// Whether the only unnamed array of an npz file is accepted for a key that the file lacks.
enum class UnnamedArray { kRefused, kAccepted };

/// Takes single arrays from files, and lists each file only once.
class ArrayFiles {
 public:
  /// Opens an .npy file, or the entry `key` of anything that list_arrays() reads. An unnamed array
  /// is accepted for one key at most.
  ArrayPtr open(const std::filesystem::path& path, const std::string& key,
                UnnamedArray unnamed = UnnamedArray::kRefused);

 private:
  std::map<std::filesystem::path, ArrayListing> files_;
  /// For each file, the key for which its unnamed array was accepted.
  std::map<std::filesystem::path, std::string> unnamed_array_keys_;
};

/// The bytes of the array's .npy file, made as they are read. npy has no bfloat16 or float8, so
/// those become float32, which holds them exactly. Pairs of float4 become uint8.
ArrayPtr npy_file_bytes(ArrayPtr array);

/// Writes the array's .npy file, one piece at a time.
void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace firstdiff
