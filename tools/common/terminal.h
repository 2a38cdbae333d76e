// The progress bar, and stopping cleanly on Ctrl-C.
#pragma once

#include <chrono>
#include <exception>

#include "capture/worker/supervisor.h"
#include "tools/common/time_left.h"

namespace firstdiff {

/// Thrown through the supervisor, so that the worker and unfinished files are cleaned up.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}
  int signal;
};

/// While it exists, signals stop the supervisor cleanly. It draws a progress bar if stderr is a
/// terminal, and otherwise prints the time left once a minute.
class Terminal {
 public:
  explicit Terminal(Supervision& supervision);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

 private:
  /// Prints a line to stderr, in place of the bar.
  void say(const std::string& line);
  void show(int64_t step, const Steps& steps);

  bool interactive_;
  bool drawn_ = false;
  std::string part_;  ///< Of the work, if it has named parts.
  TimeLeft time_left_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double shown_ = 0;  ///< The time of the last update, in seconds since the start.
};

/// Runs `work` with a Terminal, and returns its result.
template <class Work>
auto on_terminal(Supervision& supervision, const Work& work) {
  const Terminal terminal(supervision);
  return work();
}

}  // namespace firstdiff
