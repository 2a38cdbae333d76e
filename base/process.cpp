#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <vector>

#include "base/error.h"

namespace firstdiff {
namespace {

constexpr int kWorkerSocket = 3;
constexpr uint64_t kLongestMessage = uint64_t{1} << 32;

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string whole = *entry;
    if (!changes.contains(whole.substr(0, whole.find('=')))) entries.push_back(whole);
  }
  for (const auto& [name, value] : changes) entries.push_back(text("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

int code_or_signal(int status) {
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

int wait_for(pid_t pid) {
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  return code_or_signal(status);
}

std::string written_to(const OwnedDescriptor& file) {
  std::string contents;
  std::array<char, 65536> block{};
  for (ssize_t count = 0;
       (count = pread(file.get(), block.data(), block.size(), std::ssize(contents))) > 0;)
    contents.append(block.data(), count);
  return contents;
}

}  // namespace

bool Channel::send(const std::string& message) {
  const auto header = __builtin_bit_cast(std::array<char, 8>, uint64_t{message.size()});
  const std::string frame = std::string(header.data(), header.size()) + message;
  return write_all(frame.data(), frame.size());
}

bool Channel::write_all(const char* from, size_t size) {
  for (size_t sent = 0; sent < size;) {
    const ssize_t count = ::send(socket_.get(), from + sent, size - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    sent += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool Channel::wait(int milliseconds) {
  pollfd waiting{socket_.get(), POLLIN, 0};
  return poll(&waiting, 1, milliseconds) > 0;
}

bool Channel::read_exactly(char* to, size_t size) {
  for (size_t received = 0; received < size;) {
    const ssize_t count = read(socket_.get(), to + received, size - received);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    received += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

std::optional<std::string> Channel::receive() {
  std::array<char, 8> header{};
  if (!read_exactly(header.data(), header.size())) return std::nullopt;
  const auto size = __builtin_bit_cast(uint64_t, header);
  if (size > kLongestMessage)
    fail("a worker sent a message of {} bytes, so its memory is corrupt", size);
  std::string message(size, '\0');
  if (!read_exactly(message.data(), size)) return std::nullopt;
  return message;
}

std::pair<OwnedDescriptor, OwnedDescriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail("cannot start a worker: {}", system_error_text(errno));
  return {OwnedDescriptor(ends[0]), OwnedDescriptor(ends[1])};
}

WorkerProcess::WorkerProcess(const std::filesystem::path& program, std::vector<std::string> words,
                             const std::map<std::string, std::string>& environment) {
  auto [ours, given] = socket_pair();
  channel_.emplace(std::move(ours));
  // Duplicating a descriptor onto itself would leave it to be closed at exec.
  const OwnedDescriptor theirs(fcntl(given.get(), F_DUPFD_CLOEXEC, kWorkerSocket + 1));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), kWorkerSocket);
  std::vector<std::string> entries = environment_with(environment);
  const int code = posix_spawnp(&pid_, program.c_str(), &actions, nullptr,
                                pointers_to(words).data(), pointers_to(entries).data());
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail("cannot start {}: {}", program.string(), system_error_text(code));
}

WorkerProcess::~WorkerProcess() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  // A process that is stuck in the driver cannot be reaped, and must not hold up the report.
  for (int tries = 0; tries < 5000 && waitpid(pid_, nullptr, WNOHANG) == 0; ++tries) usleep(1000);
}

int WorkerProcess::wait() { return wait_for(std::exchange(pid_, -1)); }

CapturedCommand::CapturedCommand(std::vector<std::string> words)
    : output_(file_in_memory("output")), errors_(file_in_memory("errors")) {
  if (!output_.is_open() || !errors_.is_open())
    fail("cannot start {}: {}", words.at(0), system_error_text(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int code = posix_spawnp(&pid_, words.at(0).c_str(), &actions, nullptr,
                                pointers_to(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail("cannot start {}: {}", words[0], system_error_text(code));
}

CapturedCommand::~CapturedCommand() {
  for (; !status(); usleep(10'000)) stop();
}

std::optional<int> CapturedCommand::status() {
  int raw = 0;
  if (!status_ && waitpid(pid_, &raw, WNOHANG) != 0) status_ = code_or_signal(raw);
  return status_;
}

void CapturedCommand::stop() {
  if (status()) return;
  const auto now = std::chrono::steady_clock::now();
  if (!asked_to_end_) {
    asked_to_end_ = now;
    kill(pid_, SIGTERM);
  } else if (now - *asked_to_end_ > std::chrono::seconds(3)) {
    kill(pid_, SIGKILL);
  }
}

std::string CapturedCommand::output() const { return written_to(output_); }
std::string CapturedCommand::errors() const { return written_to(errors_); }

std::string end_text(int status) {
  if (status >= 0) return text("exited with code {}", status);
  return text("was ended by signal {} ({}){}", -status, strsignal(-status),
              status == -SIGKILL ? ", which usually means that the host ran out of memory" : "");
}

bool was_ended_from_outside(int status) {
  // A script that wraps a program reports its signal as a shell does.
  constexpr int kShellOffset = 128;
  const int signal = status < 0 ? -status : status - kShellOffset;
  constexpr std::array kSent{SIGKILL, SIGTERM, SIGHUP,  SIGINT,  SIGQUIT,
                             SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE};
  return std::ranges::count(kSent, signal) > 0;
}

int run_command(std::vector<std::string> words,
                const std::map<std::string, std::string>& environment) {
  std::vector<std::string> entries = environment_with(environment);
  pid_t pid = -1;
  const int code = posix_spawnp(&pid, words.at(0).c_str(), nullptr, nullptr,
                                pointers_to(words).data(), pointers_to(entries).data());
  if (code != 0) fail("cannot start {}: {}", words[0], system_error_text(code));
  static_cast<void>(std::signal(SIGINT, SIG_IGN));  // The command gets it too, and decides.
  const int status = wait_for(pid);
  return status < 0 ? 128 - status : status;
}

Channel supervisor_channel() {
  if (fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC) != 0)
    fail("{} is for firstdiff's own use", kWorkerArgument);
  return Channel(OwnedDescriptor(kWorkerSocket));
}

void follow_supervisor(const std::filesystem::path& unfinished) {
  // A file-size limit is then an error from write(), with a message, instead of a death.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  std::thread([unfinished, socket = fcntl(kWorkerSocket, F_DUPFD_CLOEXEC, 0)] {
    pollfd waiting{socket, POLLRDHUP, 0};
    while (poll(&waiting, 1, -1) <= 0) {
    }
    if (!unfinished.empty()) unlink(unfinished.c_str());
    kill(getpid(), SIGKILL);
  }).detach();
}

}  // namespace firstdiff
