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

/// While it lives, the supervision heeds signals, and draws a bar if stderr is a terminal. In a
/// log, it says once a minute how long is left.
class Terminal {
 public:
  explicit Terminal(Supervision& supervision);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// Prints a line to stderr, in place of the bar.
  void say(const std::string& line);

 private:
  void show(int64_t step, const Steps& steps);

  bool interactive_;
  bool drawn_ = false;
  TimeLeft time_left_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double shown_ = 0;  ///< When, in seconds since the start.
};

/// Returns what `work` does, and has a Terminal for as long as that takes.
template <class Work>
auto on_terminal(Supervision& supervision, const Work& work) {
  const Terminal terminal(supervision);
  return work();
}

}  // namespace firstdiff
