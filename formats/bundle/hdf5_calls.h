// The lock and the error handling around every HDF5 call, and helpers for types and attributes.
#pragma once

#include <H5Cpp.h>

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "formats/core/dtype.h"

namespace firstdiff {

/// HDF5 is often built without thread safety, so every call, a destructor's too, needs this lock.
/// Taking it also stops HDF5 from printing errors and from loading plugins.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_hdf5();

/// Runs `calls` under the lock, and turns HDF5's exceptions into an Error with the root cause.
void with_hdf5(const std::function<void()>& calls);

/// For the C API, within with_hdf5(): throws if `status` is negative.
void check_hdf5(int64_t status);

/// A little-endian type that h5py maps to the same NumPy type; bfloat16 it widens to float32.
H5::DataType hdf5_type(DType dtype);

// Strings have a fixed length: those of variable length live in a heap that has no checksum.
void write_attribute(const H5::H5Object& object, const char* name, const std::string& value);
void write_attribute(const H5::H5Object& object, const char* name, int64_t value);
void write_attribute(const H5::H5Object& object, const char* name, std::span<const int64_t> values);

/// Empty if the attribute is absent, or is not one short string of fixed length.
std::optional<std::string> read_text_attribute(const H5::H5Object& object, const char* name);

/// Empty if the attribute is absent, or is not one integer.
std::optional<int64_t> read_integer_attribute(const H5::H5Object& object, const char* name);

}  // namespace firstdiff
