// How long the rest of a run will take, from the pace so far.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firstdiff {

class TimeLeft {
 public:
  /// Estimates the seconds left while `step` is running. `now` is in seconds on any clock, and
  /// `work` has each step's size. Empty until the pace is known. A lower step starts a new run.
  std::optional<double> at(double now, int64_t step, const std::vector<double>& work);

 private:
  int64_t step_ = -1;
  double first_start_ = 0;
  double step_start_ = 0;
  double done_ = 0;  ///< The work finished since `first_start_`.
  double left_ = 0;  ///< The remaining work, including the running step.
};

/// "about 40 s left", "about 3 min left".
std::string time_left_text(double seconds);

}  // namespace firstdiff
