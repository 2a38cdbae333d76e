// The machine code that is embedded beside the PTX, so that the driver need not compile it.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace firstdiff {

/// One module, compiled for one architecture.
struct GpuImage {
  std::string_view module;
  int architecture = 0;         ///< 86 for compute capability 8.6.
  std::string_view compressed;  ///< An ELF file in a zstd frame.
};

/// Empty in a build without ptxas.
std::vector<GpuImage> embedded_images();

/// The newest image of `module` that a GPU of `architecture` can run, or null. Machine code runs
/// only within its major version, from its own minor version on.
const GpuImage* fitting_image(std::span<const GpuImage> images, std::string_view module,
                              int architecture);

/// The ELF file that can replace `ptx` on a GPU of `architecture`, or nothing. `ptx` comes from
/// embedded_ptx() or embedded_kernel(), so its first line names the module. The file has all of
/// that module's kernels, and stays valid until exit.
std::string_view machine_code(std::string_view ptx, int architecture);

}  // namespace firstdiff
