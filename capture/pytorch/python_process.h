// A Python that runs firstdiff's worker, with nothing installed into it.
#pragma once

#include "capture/pytorch/messages.h"

namespace firstdiff::pytorch {

/// The files of python/, by their paths in it. Made at build time.
std::map<std::string, std::string> embedded_python();

class PythonProcess {
 public:
  /// Waits until it has imported PyTorch. Throws StackUnavailable or Stopped.
  PythonProcess(const std::string& python, const std::map<std::string, std::string>& environment);

  Channel& channel() { return process_->channel(); }
  [[nodiscard]] int64_t gpus() const { return gpus_; }

  /// Describes a Hangup: "PyTorch was ended by signal 11 (Segmentation fault)". Throws Stopped if
  /// the process was killed from outside, because that is not a crash.
  std::string explain_end();

 private:
  std::string own_end();

  std::optional<WorkerProcess> process_;
  int64_t gpus_ = 0;
};

}  // namespace firstdiff::pytorch
