// Asking the driver, in a worker, which GPUs there are.
#pragma once

#include <map>

#include "capture/worker/supervisor.h"
#include "capture/worker/worker.h"

namespace firstdiff {

using Figures = std::map<std::string, int64_t>;

struct GpuFacts {
  std::string name;
  std::string capability;  ///< "9.0".
  int64_t multiprocessors = 0;
  std::string address;  ///< On the PCI bus.
  std::string driver;
  Figures figures;         ///< NVML's counters.
  std::string no_figures;  ///< Why `figures` is empty.
};

/// Creates no context on any GPU. Fails if there is no GPU.
struct ListGpusTask {
  static constexpr const char* kName = "list_gpus";
  using Result = std::vector<GpuFacts>;

  static Stage first_stage() { return {Stage::Kind::kLoadingStack}; }
  static Result run(Worker& worker);
};

struct GpuList {
  std::vector<GpuFacts> gpus;
  std::string problem;  ///< Why `gpus` is empty.
};
GpuList list_gpus(const Supervision& supervision);

}  // namespace firstdiff
