#include "tools/common/time_left.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace firstdiff {

std::optional<double> TimeLeft::at(double now, int64_t step, const std::vector<double>& work) {
  // Until this much is done, most of the time has gone into loading libraries and kernels.
  constexpr double kLeastShare = 0.01;
  constexpr double kLeastSeconds = 1;
  if (step < 0 || step >= std::ssize(work)) {
    step_ = -1;
    return std::nullopt;
  }
  if (step_ < 0 || step < step_) {
    first_start_ = step_start_ = now;
    done_ = 0;
    left_ = std::accumulate(work.begin() + step, work.end(), 0.0);
    step_ = step;
  }
  for (; step_ < step; ++step_) {
    done_ += work[step_];
    left_ -= work[step_];
    step_start_ = now;
  }
  if (done_ <= kLeastShare * left_ || now - first_start_ < kLeastSeconds) return std::nullopt;
  const double spent = now - step_start_;
  // A step that overruns slows the pace, and is taken to be nearly done.
  const double pace =
      std::max((step_start_ - first_start_) / done_, (now - first_start_) / (done_ + work[step]));
  return std::max(pace * left_ - std::min(spent, 0.9 * pace * work[step]), 0.0);
}

std::string time_left_text(double seconds) {
  if (seconds < 100) return text("about {:.0f} s left", std::max(seconds, 1.0));
  if (seconds < 100 * 60) return text("about {:.0f} min left", seconds / 60);
  return text("about {:.1f} h left", seconds / 3600);
}

}  // namespace firstdiff
