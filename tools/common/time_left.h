// How long the rest of a run will take, from the pace so far.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firstdiff {

class TimeLeft {
 public:
  /// `step` is at work `now`, in seconds on any clock. `work` has a size for each step. Empty until
  /// there is a pace to go by. A step before the last one starts a new run.
  std::optional<double> at(double now, int64_t step, const std::vector<double>& work);

 private:
  int64_t step_ = -1;
  double first_start_ = 0;
  double step_start_ = 0;
  double done_ = 0;  ///< Since `first_start_`.
  double left_ = 0;  ///< With the step that is at work.
};

/// "about 40 s left", "about 3 min left".
std::string time_left_text(double seconds);

}  // namespace firstdiff
