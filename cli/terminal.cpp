#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <utility>

#include "compare/report/inert.h"

namespace firstdiff::cli {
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
    // One that is ignored, as under nohup, stays so.
    if (std::signal(number, note_signal) == SIG_IGN)
      static_cast<void>(std::signal(number, SIG_IGN));
  }
  supervision.tick = [this](int64_t layer, const std::vector<std::string>& names) {
    if (pending_signal != 0) throw Interrupted(pending_signal);
    if (interactive_) draw(layer, names);
  };
}

Terminal::~Terminal() {
  if (drawn_) std::cerr << kClearLine;
}

void Terminal::say(const std::string& line) {
  std::cerr << (std::exchange(drawn_, false) ? kClearLine : "") << line << '\n';
}

void Terminal::draw(int64_t layer, const std::vector<std::string>& names) {
  constexpr size_t kBarWidth = 24;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(90)) return;
  last_ = now;
  const bool started = layer >= 0 && layer < std::ssize(names);
  std::string bar(started ? kBarWidth * static_cast<size_t>(layer) / names.size() : 0, '#');
  bar.resize(kBarWidth, '.');
  const std::string line = text(
      "[{}] {:.0f} s  {}", bar, std::chrono::duration<double>(now - start_).count(),
      started ? text("{}/{} {}", layer + 1, names.size(), inert_name(names[layer])) : "starting");
  // No character is wider than its bytes, so the line cannot wrap.
  std::cerr << kClearLine << clipped(line, terminal_width() - 1) << std::flush;
  drawn_ = true;
}

Report supervise_on_terminal(const Job& job, Supervision supervision) {
  const Terminal terminal(supervision);
  return supervise_report(job, supervision);
}

}  // namespace firstdiff::cli
