// The progress bar, and stopping cleanly on Ctrl-C.
#pragma once

#include <chrono>
#include <exception>

#include "compare/jobs/supervisor.h"

namespace firstdiff::cli {

/// Thrown through the supervisor, so that the worker and unfinished files are cleaned up.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal(number) {}
  int signal;
};

/// While it lives, the supervision draws a bar if stderr is a terminal, and heeds signals.
class Terminal {
 public:
  explicit Terminal(Supervision& supervision);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// Prints a line to stderr, in place of the bar.
  void say(const std::string& line);

 private:
  void draw(int64_t layer, const std::vector<std::string>& names);

  bool interactive_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_ = start_;
};

/// supervise_report() under a Terminal.
Report supervise_on_terminal(const Job& job, Supervision supervision);

}  // namespace firstdiff::cli
