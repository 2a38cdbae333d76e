#include "tools/common/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <utility>

#include "compare/report/sanitized.h"

namespace firstdiff {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

volatile std::sig_atomic_t pending_signal = 0;

extern "C" void note_signal(int number) { pending_signal = number; }

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Terminal::Terminal(Supervision& supervision) : interactive_(isatty(STDERR_FILENO) == 1) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that is ignored, as under nohup, stays ignored.
    if (std::signal(number, note_signal) == SIG_IGN)
      static_cast<void>(std::signal(number, SIG_IGN));
  }
  supervision.tick = [this](int64_t step, const Steps& steps) {
    if (pending_signal != 0) throw Interrupted(pending_signal);
    show(step, steps);
  };
  supervision.say = [this](const std::string& line) { say(line); };
  supervision.begin = [this](const std::string& part) { part_ = part; };
}

Terminal::~Terminal() {
  if (drawn_) std::cerr << kClearLine;
}

void Terminal::say(const std::string& line) {
  std::cerr << (std::exchange(drawn_, false) ? kClearLine : "") << line << '\n';
}

void Terminal::show(int64_t step, const Steps& steps) {
  constexpr size_t kBarWidth = 24;
  const double now =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const std::optional<double> left = time_left_.at(now, step, steps.work);
  if (now - shown_ < (interactive_ ? 0.09 : 60)) return;
  shown_ = now;
  const std::vector<std::string>& names = steps.names;
  const bool started = step >= 0 && step < std::ssize(names);
  std::string place = part_.empty() && !started ? "starting" : part_;
  if (started) {
    place += text("{}{}/{} {}", place.empty() ? "" : "  ", step + 1, names.size(),
                  sanitized_name(names[step]));
  }
  const std::string state =
      text("{:.0f} s{}  {}", now, left ? ", " + time_left_text(*left) : "", place);
  if (!interactive_) return say(state);
  std::string bar(started ? kBarWidth * static_cast<size_t>(step) / names.size() : 0, '#');
  bar.resize(kBarWidth, '.');
  const std::string line = text("[{}] {}", bar, state);
  // No character is wider than its bytes, so the line cannot wrap.
  std::cerr << kClearLine << clipped(line, terminal_width() - 1) << std::flush;
  drawn_ = true;
}

}  // namespace firstdiff
