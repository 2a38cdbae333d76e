// The supervisor's side of a task: it starts a worker, and outlives its crash or hang.
#pragma once

#include <functional>
#include <optional>

#include "base/binary_codec.h"
#include "base/process.h"
#include "capture/stacks/stack_finder.h"
#include "capture/worker/messages.h"
#include "capture/worker/progress.h"
#include "formats/core/stack.h"

namespace firstdiff {

struct Supervision {
  std::filesystem::path program = "/proc/self/exe";  ///< The worker.
  std::vector<std::filesystem::path> stacks;         ///< --stack folders.
  /// Seconds that one layer may run; 0 for no limit. The default is kGpuTimeout, on a GPU only.
  std::optional<double> timeout;
  /// Seconds that opening a bundle may take, and one more for each MB.
  double opening_timeout = 120;
  /// Seconds that loading a stack may take, unless `timeout` allows more.
  double loading_timeout = 600;
  /// Called for each layer, and several times a second. It may throw to stop the work.
  std::function<void(int64_t step, const Steps& steps)> tick = [](int64_t, const Steps&) {};
  /// Shows a line of progress.
  std::function<void(const std::string& line)> say = [](const std::string&) {};
  /// Names the part of the work that begins now, for the progress bar.
  std::function<void(const std::string& part)> begin = [](const std::string&) {};
};

/// A worker that has been sent its task, whose bytes are `task`. It is killed when this ends.
class StartedWorker {
 public:
  StartedWorker(const char* name, const std::string& task, const Supervision& supervision);

  WorkerProcess& process() { return process_; }

 private:
  PreparedStack stack_;
  WorkerProcess process_;
};

/// An old stack on a new GPU may spend many minutes compiling in its first call.
constexpr double kGpuTimeout = 900;

/// How far a worker got before it ended.
struct WorkerState {
  Stage stage;
  Steps steps;
  std::optional<StackDescription> stack;
  std::optional<int64_t> layer;
  Phase phase = Phase::kPreparing;
  std::optional<Failure> failure;

  [[nodiscard]] bool failed_with(Failure::Kind kind) const {
    return failure && failure->kind == kind;
  }

  /// Whether the layer under test ended the worker, and not firstdiff's own work around it.
  [[nodiscard]] bool crashed() const;

  /// Whether the worker failed in a way that leaves its earlier results valid.
  [[nodiscard]] bool was_interrupted() const;

  /// The failure's reason, with the layer that was at work.
  [[nodiscard]] std::string explanation() const;

  void throw_if_failed() const;
};

/// Gets each message that has a task's News or Result. Returns whether the worker should go on.
using PayloadReader = std::function<bool(Update kind, BinaryReader& payload)>;

/// The part of attempt() that does not depend on the task's type. `task` is its bytes.
WorkerState run_worker(const char* name, const std::string& task, Stage first,
                       const Supervision& supervision, const PayloadReader& read);

template <class Result>
struct TaskAttempt : WorkerState {
  std::optional<Result> result;  ///< Empty after a failure, and if the listener ended the worker.

  /// Throws if the worker failed.
  Result take_result() {
    throw_if_failed();
    return std::move(result).value();
  }
};

/// Runs the task in a new worker. If the task has News, `listen` gets each piece, and returns
/// whether the worker should go on.
template <class Task, class Listener = std::nullptr_t>
auto attempt(const Task& task, const Supervision& supervision, const Listener& listen = nullptr) {
  using Result = typename Task::Result;
  std::optional<Result> result;
  const auto read = [&](Update kind, BinaryReader& payload) {
    if constexpr (requires { typename Task::News; }) {
      if (kind == Update::kNews) return listen(payload.next<typename Task::News>());
    }
    payload.read(result.emplace());
    return false;
  };
  WorkerState state =
      run_worker(Task::kName, to_bytes(task), task.first_stage(), supervision, read);
  return TaskAttempt<Result>{std::move(state), std::move(result)};
}

/// Runs the task in a new worker, and throws if that fails.
template <class Task>
auto supervise(const Task& task, const Supervision& supervision) {
  return attempt(task, supervision).take_result();
}

}  // namespace firstdiff
