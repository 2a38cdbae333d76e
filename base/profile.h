// Where a process spends its time, if FIRSTDIFF_PROFILE is set (docs/reference/performance.md).
#pragma once

#include <string_view>

namespace firstdiff {

/// Adds its own lifetime to the row `name`, which must outlive it. It may be used on any thread.
class Timed {
 public:
  explicit Timed(std::string_view name);
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed();

 private:
  std::string_view name_;
  double start_ = 0;
};

/// To stderr, in the order in which the rows began.
void print_profile();

}  // namespace firstdiff
