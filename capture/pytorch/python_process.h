// A Python that runs firstdiff's worker, with nothing installed into it.
#pragma once

#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// The files of python/, by their paths in it. Made at build time.
std::map<std::string, std::string> embedded_python();

/// A copy of the descriptor that programs inherit if they are started while it is open.
OwnedDescriptor inheritable(const OwnedDescriptor& descriptor);

class PythonProcess {
 public:
  /// Starts a Python that runs calls, or else a fork server that listens on `requests`. Waits until
  /// it has imported PyTorch. Throws StackUnavailable or Stopped.
  PythonProcess(const std::string& python, const std::map<std::string, std::string>& environment,
                std::optional<int> requests = std::nullopt);

  /// Gets a new Python from the fork server at this socket, and notes which Python that is. One for
  /// a small case may share the GPU with others. Returns null if the server has gone.
  static std::unique_ptr<PythonProcess> forked(int server, bool small, Notes& notes);

  Channel& channel() { return process_ ? process_->channel() : *fork_; }
  [[nodiscard]] int64_t gpus() const { return gpus_; }

  /// The memory for SharedSlots.
  [[nodiscard]] const OwnedDescriptor& slots_file() const { return slots_file_; }

  /// Describes a Hangup: "PyTorch was ended by signal 11 (Segmentation fault)". Throws Stopped if
  /// the process was killed from outside, because that is not a crash.
  std::string explain_end();

 private:
  PythonProcess() = default;
  int wait();
  std::string own_end();

  OwnedDescriptor slots_file_;
  std::optional<WorkerProcess> process_;
  std::optional<Channel> fork_;
  /// The server tells here how the fork ended, and kills it when this is closed.
  std::optional<Channel> server_;
  int64_t gpus_ = 0;
};

}  // namespace firstdiff::pytorch
