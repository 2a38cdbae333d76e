// How a run tells its supervisor where it is.
#pragma once

#include <cstdint>

namespace firstdiff {

class LayerRun;

/// kRunningWithOthers means that the following layers have been started too.
enum class Phase { kPreparing, kRunning, kRunningWithOthers, kJudging };

/// A crash or a hang counts against the layer only in these phases.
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
