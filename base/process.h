// A child process that does the work, so that the supervisor outlives whatever happens to it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "base/error.h"

namespace firstdiff {

/// The one argument that makes the program a worker.
constexpr const char* kWorkerArgument = "--worker";

/// The work ends early, through no fault of the bundle or the stack. A replay is then `incomplete`.
class Stopped : public Error {
 public:
  using Error::Error;
};

/// Whole messages over a socket.
class Channel {
 public:
  explicit Channel(OwnedDescriptor socket) : socket_(std::move(socket)) {}

  /// Returns false, and drops the message, if the other process has gone.
  bool send(const std::string& message);

  /// Whether receive() would return at once. Also returns false when a signal arrives.
  bool wait(int milliseconds);

  /// Empty when the other side has gone.
  std::optional<std::string> receive();

  // Raw bytes between messages.
  bool read_exactly(char* to, size_t size);
  bool write_all(const char* from, size_t size);

 private:
  OwnedDescriptor socket_;
};

/// Two connected sockets for a worker, which no program inherits.
std::pair<OwnedDescriptor, OwnedDescriptor> socket_pair();

class WorkerProcess {
 public:
  /// Starts `program` with these words and changes to the environment, and the channel as
  /// descriptor 3. Whatever it prints goes to stderr.
  WorkerProcess(const std::filesystem::path& program, std::vector<std::string> words,
                const std::map<std::string, std::string>& environment);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  /// Kills it if it still runs.
  ~WorkerProcess();

  Channel& channel() { return *channel_; }

  /// Waits for its end. Returns its exit code, or minus the signal that ended it.
  int wait();

 private:
  pid_t pid_ = -1;
  std::optional<Channel> channel_;
};

/// A command that runs beside the caller, without input, and whose output is kept.
class CapturedCommand {
 public:
  explicit CapturedCommand(std::vector<std::string> words);
  CapturedCommand(const CapturedCommand&) = delete;
  CapturedCommand& operator=(const CapturedCommand&) = delete;
  /// If it still runs, asks it to end, and kills it if it will not.
  ~CapturedCommand();

  /// Empty while it runs, and then as from WorkerProcess::wait().
  std::optional<int> status();
  /// Sends SIGTERM the first time, so that it can clean up, and SIGKILL once it has had time to.
  void stop();

  [[nodiscard]] std::string output() const;
  [[nodiscard]] std::string errors() const;

 private:
  OwnedDescriptor output_;
  OwnedDescriptor errors_;
  pid_t pid_ = -1;
  std::optional<int> status_;
  std::optional<std::chrono::steady_clock::time_point> asked_to_end_;
};

/// For what wait() returned: "exited with code 1".
std::string end_text(int status);

/// Whether that is the work of a signal that another process or the system sent, and not of one
/// that a process brings on itself.
bool was_ended_from_outside(int status);

/// Runs a command to its end, and returns its status as a shell would.
int run_command(std::vector<std::string> words,
                const std::map<std::string, std::string>& environment);

/// The worker's end of the channel.
Channel supervisor_channel();

/// Makes the worker remove `unfinished` (if not empty) and end when the supervisor dies.
void follow_supervisor(const std::filesystem::path& unfinished);

}  // namespace firstdiff
