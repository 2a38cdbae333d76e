#include "capture/worker/supervisor.h"

#include <algorithm>
#include <chrono>

namespace firstdiff {
namespace {

/// Returns whether more messages are wanted.
bool take_update(WorkerState& state, BinaryReader message, const PayloadReader& read) {
  switch (const auto kind = message.next<Update>()) {
    case Update::kStage: message.read(state.stage); return true;
    case Update::kSteps: message.read(state.steps); break;
    case Update::kStack: message.read(state.stack.emplace()); break;
    case Update::kPhase:
      message.read(state.layer.emplace());
      message.read(state.phase);
      break;
    case Update::kFailure: message.read(state.failure.emplace()); return false;
    default: return read(kind, message);
  }
  state.stage = {Stage::Kind::kWorking};
  return true;
}

/// Attributes a crash or a hang to the stage that the worker was in.
Failure failure_in(const Stage& stage, const std::string& what) {
  switch (stage.kind) {
    case Stage::Kind::kLoadingStack:
      return {Failure::Kind::kNoStack, what + " while it loaded the stack"};
    case Stage::Kind::kWorking: return {Failure::Kind::kDeviceFault, what};
    default:
      return {Failure::Kind::kBadInput,
              text("{} while it read {}{}, which may be damaged", what, stage.file.string(),
                   stage.second_file.empty() ? "" : " or " + stage.second_file.string())};
  }
}

Failure death(const Stage& stage, int status) {
  const std::string what = "the worker " + end_text(status);
  return was_ended_from_outside(status) ? Failure{Failure::Kind::kStopped, what}
                                        : failure_in(stage, what);
}

/// The seconds for which the worker may be silent now, or 0 if there is no limit.
double silence_limit(const WorkerState& state, const Supervision& supervision) {
  if (state.stage.kind == Stage::Kind::kOpeningBundle) {
    constexpr double kSlowestBytesPerSecond = 1e6;
    double seconds = supervision.opening_timeout;
    for (const std::filesystem::path& file : {state.stage.file, state.stage.second_file}) {
      std::error_code unknown;
      const auto bytes = static_cast<double>(file_size(file, unknown));
      seconds += unknown ? 0 : bytes / kSlowestBytesPerSecond;
    }
    return seconds;
  }
  if (state.stage.kind == Stage::Kind::kLoadingStack && supervision.timeout != 0)
    return std::max(supervision.loading_timeout, supervision.timeout.value_or(0));
  const bool on_gpu = state.stack && state.stack->backend == "cuda";
  return is_running(state.phase) ? supervision.timeout.value_or(on_gpu ? kGpuTimeout : 0) : 0;
}

std::optional<Failure> hang(const WorkerState& state, const Supervision& supervision,
                            double silence) {
  const double limit = silence_limit(state, supervision);
  if (limit == 0 || silence <= limit) return std::nullopt;
  if (state.stage.kind != Stage::Kind::kWorking)
    return failure_in(state.stage, text("the worker hung for {:.0f} s", limit));
  return Failure{Failure::Kind::kDeviceFault,
                 {NoteKind::kTimeout, text("it hung: no result after {} s (--timeout)", limit)}};
}

}  // namespace

bool WorkerState::crashed() const {
  return failed_with(Failure::Kind::kDeviceFault) && is_running(phase);
}

bool WorkerState::was_interrupted() const {
  return failed_with(Failure::Kind::kDeviceFault) || failed_with(Failure::Kind::kOutOfMemory) ||
         failed_with(Failure::Kind::kStopped);
}

std::string WorkerState::explanation() const {
  const std::string& reason = failure.value().reason.detail;
  return layer ? text("at layer '{}': {}", steps.names.at(*layer), reason) : reason;
}

void WorkerState::throw_if_failed() const {
  if (failure)
    throw Error(failure->kind == Failure::Kind::kBadInput ? failure->reason.detail : explanation());
}

StartedWorker::StartedWorker(const char* name, const std::string& task,
                             const Supervision& supervision)
    : stack_(supervision.stacks),
      process_(supervision.program, {"firstdiff", kWorkerArgument}, stack_.environment()) {
  process_.channel().send(to_bytes(RequestHeader{name, stack_.files().libraries}) + task);
}

WorkerState run_worker(const char* name, const std::string& task, Stage first,
                       const Supervision& supervision, const PayloadReader& read) {
  using Clock = std::chrono::steady_clock;
  StartedWorker started(name, task, supervision);
  WorkerProcess& worker = started.process();
  WorkerState state{.stage = std::move(first)};
  for (auto heard = Clock::now(); !state.failure;) {
    const bool news = worker.channel().wait(100);
    supervision.tick(state.layer.value_or(-1), state.steps);
    if (!news) {
      state.failure =
          hang(state, supervision, std::chrono::duration<double>(Clock::now() - heard).count());
    } else if (const std::optional<std::string> message = worker.channel().receive()) {
      if (!take_update(state, BinaryReader(*message), read)) break;
      heard = Clock::now();
    } else {
      state.failure = death(state.stage, worker.wait());
    }
  }
  if (state.crashed() && state.phase == Phase::kRunningWithOthers)
    state.failure->reason.detail += ", in this layer or one that ran right after it (--no-sync)";
  return state;
}

}  // namespace firstdiff
