// What NVML has counted for a GPU. No function that changes a setting is looked up.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace firstdiff::cuda {

/// The figures that the GPU at this PCI address keeps, by the names of docs/reference/doctor.md.
/// Throws an Error if NVML is absent or does not know the GPU.
std::map<std::string, int64_t> read_nvml(const std::string& address);

/// The driver's release, which under WSL is that of Windows. Empty if NVML is absent or fails.
std::string release_by_nvml();

}  // namespace firstdiff::cuda
