// The worker's side of a task. Only a worker parses files and loads libraries.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/binary_codec.h"
#include "base/process.h"
#include "capture/worker/messages.h"
#include "capture/worker/progress.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/libraries/stack_files.h"

namespace firstdiff {

/// Opens the back end that --device names. Tests pass one that puts faults beneath it.
using BackendOpener = std::function<std::unique_ptr<Backend>(
    const std::string& device, const StackFiles& stack, Notes& notes)>;

/// What a task uses to keep its supervisor informed.
class Worker final : public Progress {
 public:
  Worker(Channel& channel, StackFiles stack, const BackendOpener& open)
      : channel_(channel), stack_(std::move(stack)), open_(open) {}

  [[nodiscard]] const StackFiles& stack() const { return stack_; }

  template <class... Parts>
  void send(Update kind, const Parts&... parts) {
    channel_.send(to_bytes(kind, parts...));
  }

  void enter(int64_t layer, Phase phase) override { send(Update::kPhase, layer, phase); }

  /// Takes the back end that `choose` opens, and keeps it until the result has been sent: closing a
  /// stack takes time, and a broken one may never manage it.
  Backend& load_stack(const std::function<std::unique_ptr<Backend>(const BackendOpener&)>& choose);

  /// The description of that back end, taken when it was opened.
  [[nodiscard]] const StackDescription& loaded() const { return loaded_; }

 private:
  Channel& channel_;
  StackFiles stack_;
  const BackendOpener& open_;
  std::unique_ptr<Backend> backend_;
  StackDescription loaded_;
};

/// A task as the worker sees it.
struct TaskEntry {
  std::string_view name;
  std::string (*run)(Worker& worker, BinaryReader& request);  ///< Returns the last message.
};

template <class Task>
TaskEntry task_entry() {
  return {Task::kName, [](Worker& worker, BinaryReader& request) {
            const auto task = request.next<Task>();
            std::filesystem::path unfinished;
            if constexpr (requires { task.output; }) unfinished = task.output;
            follow_supervisor(unfinished);
            return to_bytes(Update::kResult, task.run(worker));
          }};
}

/// Does the one task that the supervisor sends, which must be among `tasks`.
void serve(Channel channel, std::span<const TaskEntry> tasks, const BackendOpener& open);

}  // namespace firstdiff
