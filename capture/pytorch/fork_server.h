// One Python that imports PyTorch, and forks a new process for each worker that needs one.
// python/firstdiff/replay/forks.py does the forking.
#pragma once

#include "capture/pytorch/python_choice.h"
#include "capture/worker/supervisor.h"
#include "capture/worker/worker.h"

namespace firstdiff::pytorch {

/// Starts the server's Python when the first request comes, and stays as its parent. If that fails,
/// the socket closes. Each worker then starts a Python of its own, and reports what is wrong.
struct ForkServerTask {
  static constexpr const char* kName = "fork_server";
  struct Result {};

  std::string python;  ///< Empty: see start_default_python().
  std::string device;
  int requests = -1;  ///< An inherited socket.

  Result run(Worker& worker) const;
};

/// Lives in the supervisor. The server and all its forks end with it.
class ForkServer {
 public:
  ForkServer(const std::string& python, const std::string& device, const Supervision& supervision);

  /// For PythonChoice::server. The workers that start from now on inherit it.
  [[nodiscard]] int socket() const { return socket_.get(); }

 private:
  std::optional<StartedWorker> worker_;
  OwnedDescriptor socket_;
};

}  // namespace firstdiff::pytorch
