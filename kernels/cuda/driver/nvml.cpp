#include "kernels/cuda/driver/nvml.h"

#include <array>

#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff::cuda {
namespace {

class NvmlApi final : public Api {
 public:
  NvmlApi() : Api(SharedLibrary("libnvidia-ml.so.1")) {}

  void check(int status, const char* call) const override {
    if (status != 0) fail<StackUnavailable>("{} failed with NVML's status {}", call, status);
  }

  Entry<> init{this, "nvmlInit_v2"};
  Entry<char*, unsigned> driver_version{this, "nvmlSystemGetDriverVersion"};
  Entry<const char*, void**> find_gpu{this, "nvmlDeviceGetHandleByPciBusId_v2"};
  /// Its two flags select uncorrected errors, and the count over the GPU's whole life.
  Entry<void*, int, int, uint64_t*> ecc_errors{this, "nvmlDeviceGetTotalEccErrors"};
  /// Its flag selects double-bit errors. The count is the capacity going in, and the number after.
  Entry<void*, int, unsigned*, uint64_t*> retired_pages{this, "nvmlDeviceGetRetiredPages"};
  Entry<void*, unsigned*> retirement_pending{this, "nvmlDeviceGetRetiredPagesPendingStatus"};
  /// Rows for correctable and uncorrectable errors, whether any is pending, and whether any failed.
  Entry<void*, unsigned*, unsigned*, unsigned*, unsigned*> remapped_rows{
      this, "nvmlDeviceGetRemappedRows"};
  Entry<void*, unsigned*> generation{this, "nvmlDeviceGetCurrPcieLinkGeneration"};
  Entry<void*, unsigned*> best_generation{this, "nvmlDeviceGetMaxPcieLinkGeneration"};
  Entry<void*, unsigned*> width{this, "nvmlDeviceGetCurrPcieLinkWidth"};
  Entry<void*, unsigned*> best_width{this, "nvmlDeviceGetMaxPcieLinkWidth"};
  Entry<void*, unsigned*> replays{this, "nvmlDeviceGetPcieReplayCounter"};
  Entry<void*, unsigned, unsigned*> nvlink_state{this, "nvmlDeviceGetNvLinkState"};
  Entry<void*, unsigned, int, uint64_t*> nvlink_errors{this, "nvmlDeviceGetNvLinkErrorCounter"};
};

using NvmlFigures = std::map<std::string, int64_t>;

/// Most GPUs keep only some of the figures, and old drivers lack some of the functions.
template <class Function, class... Args>
bool answers(const Function& function, Args... arguments) {
  return function.exists() && function.status(arguments...) == 0;
}

void read_memory_figures(const NvmlApi& nvml, void* gpu, NvmlFigures& figures) {
  constexpr std::array kEccNames{"ecc_corrected", "ecc_uncorrected", "ecc_corrected_ever",
                                 "ecc_uncorrected_ever"};
  for (int kind = 0; kind < 4; ++kind) {
    if (uint64_t count = 0; answers(nvml.ecc_errors, gpu, kind % 2, kind / 2, &count))
      figures[kEccNames.at(kind)] = static_cast<int64_t>(count);
  }
  std::array<uint64_t, 1024> addresses{};
  for (const int cause : {0, 1}) {
    if (unsigned count = addresses.size();
        answers(nvml.retired_pages, gpu, cause, &count, addresses.data()))
      figures["retired_pages"] += count;
  }
  if (unsigned pending = 0; answers(nvml.retirement_pending, gpu, &pending))
    figures["repair_pending"] = pending;
  if (std::array<unsigned, 4> rows{};
      answers(nvml.remapped_rows, gpu, rows.data(), &rows[1], &rows[2], &rows[3])) {
    figures["remapped_rows"] = int64_t{rows[0]} + rows[1];
    figures["repair_pending"] |= rows[2];
    figures["repair_failed"] = rows[3];
  }
}

void read_link_figures(const NvmlApi& nvml, void* gpu, NvmlFigures& figures) {
  for (const auto& [name, function] :
       {std::pair{"pcie_generation", &nvml.generation},
        std::pair{"pcie_best_generation", &nvml.best_generation},
        std::pair{"pcie_width", &nvml.width}, std::pair{"pcie_best_width", &nvml.best_width},
        std::pair{"pcie_replays", &nvml.replays}}) {
    if (unsigned value = 0; answers(*function, gpu, &value)) figures[name] = value;
  }
  constexpr unsigned kMostLinks = 18;
  constexpr int kErrorKinds = 4;  // Replays, recoveries, and two kinds of bad checksum.
  for (unsigned link = 0; link < kMostLinks; ++link) {
    if (unsigned active = 0; !answers(nvml.nvlink_state, gpu, link, &active) || active == 0)
      continue;
    ++figures["nvlinks"];
    for (int kind = 0; kind < kErrorKinds; ++kind) {
      if (uint64_t count = 0; answers(nvml.nvlink_errors, gpu, link, kind, &count))
        figures["nvlink_errors"] += static_cast<int64_t>(count);
    }
  }
}

}  // namespace

std::map<std::string, int64_t> read_nvml(const std::string& address) {
  const NvmlApi nvml;
  nvml.init();
  void* gpu = nullptr;
  nvml.find_gpu(address.c_str(), &gpu);
  NvmlFigures figures;
  read_memory_figures(nvml, gpu, figures);
  read_link_figures(nvml, gpu, figures);
  if (figures.empty()) fail("NVML keeps no figures for this GPU");
  return figures;
}

std::string release_by_nvml() {
  std::array<char, 80> release{};
  try {
    const NvmlApi nvml;
    nvml.init();
    nvml.driver_version(release.data(), release.size());
  } catch (const Error&) {
    return "";
  }
  return release.data();
}

}  // namespace firstdiff::cuda
