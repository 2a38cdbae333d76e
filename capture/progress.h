// How a run tells its supervisor where it is.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff {

/// Only a death while kRunning is the layer's own.
enum class Phase { kPreparing, kRunning, kJudging };
constexpr auto enum_names(Phase /*tag*/) { return std::array{"preparing", "running", "judging"}; }

class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  virtual ~Progress() = default;

  virtual void enter(int64_t /*layer*/, Phase /*phase*/) {}
};

}  // namespace firstdiff
