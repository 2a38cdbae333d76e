// Where a process spends its time, if FIRSTDIFF_PROFILE is set (docs/reference/performance.md).
#pragma once

#include <string_view>

namespace firstdiff {

/// Adds the time until its destruction to the profile's row `name`. The name must outlive it. It
/// may be used on any thread.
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

/// Prints the rows to stderr, in the order in which they began.
void print_profile();

}  // namespace firstdiff
