#include "capture/pytorch/fork_server.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/parallel.h"
#include "capture/pytorch/python_process.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/run/backend_choice.h"

namespace firstdiff::pytorch {
namespace {

/// How many forks may get ready ahead of their cases. The server also minds the GPU's memory.
int most_spares(const std::string& device) {
  // A context takes a few times as long to start as a small case takes to run.
  constexpr int kEnough = 6;
  const bool shared = device == "cpu" || obstacle_to_sharing(gpu_ordinal(device)).empty();
  return shared ? std::min(thread_count() / 2, kEnough) : 0;
}

}  // namespace

ForkServerTask::Result ForkServerTask::run(Worker& worker) const {
  OwnedDescriptor socket(requests);
  pollfd first_request{requests, POLLIN, 0};
  while (poll(&first_request, 1, -1) <= 0) {
  }
  auto spares = std::async(std::launch::async, most_spares, device);
  std::optional<PythonProcess> server;
  const auto start = [&](const std::string& chosen) {
    server.emplace(chosen, swapping_variables(worker.stack()), requests);
  };
  Notes notes;
  python.empty() ? start_default_python(start, notes) : start(python);
  socket.close();
  send_message(server->channel(),
               std::map<std::string, std::string>{
                   {"note", notes.empty() ? "" : notes.front().detail},
                   {"gpu", std::to_string(device == "cpu" ? -1 : gpu_ordinal(device))},
                   {"spares", std::to_string(spares.get())}});
  server->channel().receive();  // Returns when the server has ended.
  return {};
}

ForkServer::ForkServer(const std::string& python, const std::string& device,
                       const Supervision& supervision) {
  const auto [asking, other_end] = socket_pair();
  const OwnedDescriptor listening = inheritable(other_end);
  worker_.emplace(ForkServerTask::kName, to_bytes(ForkServerTask{python, device, listening.get()}),
                  supervision);
  socket_ = inheritable(asking);
}

}  // namespace firstdiff::pytorch
