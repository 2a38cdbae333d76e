#include "tools/record/stop_signals.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace firstdiff {
namespace {

// A signal handler may safely use only such objects.
sem_t stop_news;
std::atomic<int> stop_signal = 0;

void note_stop_signal(int number) {
  int none = 0;
  if (stop_signal.compare_exchange_strong(none, number)) sem_post(&stop_news);
}

}  // namespace

void catch_stop_signals() {
  sem_init(&stop_news, 0, 0);
  for (const int number : {SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM}) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = note_stop_signal;
    action.sa_flags = SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

int wait_for_stop_signal() {
  while (sem_wait(&stop_news) != 0) {
  }
  return stop_signal;
}

void stop_waiting() { sem_post(&stop_news); }

}  // namespace firstdiff
