// How a run tells its supervisor where it is.
#pragma once

#include <cstdint>

namespace firstdiff {

class LayerRun;

/// With kRunningWithOthers, the layers after it have been started too.
enum class Phase { kPreparing, kRunning, kRunningWithOthers, kJudging };

/// Only a death in such a phase is the layer's own.
constexpr bool is_running(Phase phase) {
  return phase == Phase::kRunning || phase == Phase::kRunningWithOthers;
}

class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  virtual ~Progress() = default;

  virtual void enter(int64_t /*layer*/, Phase /*phase*/) {}

  /// A capture shows each layer here once it has its finding, while its values are at hand.
  virtual void examined(int64_t /*index*/, const LayerRun& /*layer*/) {}
};

}  // namespace firstdiff
