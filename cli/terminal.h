// The progress bar, and stopping cleanly on Ctrl-C.
#pragma once

#include <chrono>
#include <exception>

#include "tools/tasks/supervisor.h"
#include "tools/tasks/time_left.h"

namespace firstdiff::cli {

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

/// supervise_report() under a Terminal.
Report supervise_on_terminal(const Job& job, Supervision supervision);

}  // namespace firstdiff::cli
