#include "tools/tasks/supervisor.h"

#include <algorithm>
#include <chrono>

#include "base/anonymous.h"
#include "capture/pytorch/stack_loading.h"
#include "capture/run/backend_choice.h"
#include "capture/stacks/stack_finder.h"
#include "capture/worker/worker_process.h"

namespace firstdiff {
namespace {

using Clock = std::chrono::steady_clock;

/// Everything that a worker said before it ended.
struct Attempt {
  std::optional<std::filesystem::path> opening;
  Steps steps;
  std::optional<StackDescription> stack;
  std::optional<int64_t> layer;
  Phase phase = Phase::kPreparing;
  std::optional<Report> report;
  std::optional<Recording> recording;
  std::optional<Outcome> outcome;
  std::optional<Packing> packing;
  std::vector<GpuFacts> gpus;
  std::vector<TestResult> tests;
  std::optional<Trouble> trouble;
  std::string message;
  bool done = false;

  void take(Update update) {
    opening = std::move(update.opening);
    if (update.steps) steps = std::move(*update.steps);
    if (update.stack) stack = std::move(update.stack);
    if (update.phase) {
      layer = update.layer;
      phase = *update.phase;
    }
    if (update.row && report) report->layers.at(update.layer.value()) = std::move(*update.row);
    if (update.report) report = std::move(update.report);
    recording = std::move(update.recording);
    if (update.outcome) outcome = std::move(update.outcome);
    packing = std::move(update.packing);
    if (update.gpus) gpus = std::move(*update.gpus);
    if (update.test) tests.push_back(std::move(*update.test));
    trouble = update.trouble;
    message = std::move(update.message);
    done = update.done;
  }

  /// Whether the layer under test ended the worker, and not firstdiff's own work around it.
  [[nodiscard]] bool crashed() const {
    return trouble == Trouble::kDeviceFault && is_running(phase);
  }

  /// Whether what it had found by then still counts.
  [[nodiscard]] bool was_interrupted() const {
    return trouble == Trouble::kDeviceFault || trouble == Trouble::kOutOfMemory ||
           trouble == Trouble::kStopped;
  }

  [[nodiscard]] std::string explanation() const {
    return layer ? text("at layer '{}': {}", steps.names.at(*layer), message) : message;
  }
};

std::string while_reading(const std::filesystem::path& file) {
  return text(" while it read {}, which may be damaged", file.string());
}

void explain_death(Attempt& attempt, int status, const Job& job) {
  attempt.message = "the worker " + end_text(status);
  if (was_ended_from_outside(status)) {
    attempt.trouble = Trouble::kStopped;
  } else if (attempt.opening || (attempt.steps.names.empty() && job.task < Task::kSurvey)) {
    attempt.trouble = Trouble::kBadInput;
    attempt.message += while_reading(attempt.opening.value_or(job.input));
  } else if (!attempt.layer && !attempt.stack &&
             (job.task <= Task::kTrial || job.task >= Task::kSurvey)) {
    attempt.trouble = Trouble::kNoStack;
    attempt.message += " while it loaded the stack";
  } else {
    attempt.trouble = Trouble::kDeviceFault;
  }
}

/// Gives the attempt its trouble if the worker has been silent for too long.
bool has_hung(Attempt& attempt, const Job& job, const Supervision& supervision,
              Clock::time_point heard) {
  const double silence = std::chrono::duration<double>(Clock::now() - heard).count();
  if (attempt.opening) {
    constexpr double kSlowestBytesPerSecond = 1e6;
    std::error_code unknown;
    const auto bytes = static_cast<double>(file_size(*attempt.opening, unknown));
    const double patience =
        supervision.opening_patience + (unknown ? 0 : bytes / kSlowestBytesPerSecond);
    if (silence <= patience) return false;
    attempt.trouble = Trouble::kBadInput;
    attempt.message =
        text("the worker hung for {:.0f} s", patience) + while_reading(*attempt.opening);
    return true;
  }
  if (!attempt.stack && !attempt.layer && (job.task >= Task::kSurvey || attempt.report)) {
    const double patience = std::max(supervision.loading_patience, supervision.timeout.value_or(0));
    if (supervision.timeout == 0 || silence <= patience) return false;
    attempt.trouble = Trouble::kNoStack;
    attempt.message = text("the worker hung for {:.0f} s while it loaded the stack", patience);
    return true;
  }
  const bool on_gpu = attempt.stack && attempt.stack->backend == "cuda";
  const double patience = supervision.timeout.value_or(on_gpu ? kGpuPatience : 0);
  if (!is_running(attempt.phase) || patience == 0 || silence <= patience) return false;
  attempt.trouble = Trouble::kDeviceFault;
  attempt.message = text("it hung: no result after {} s (--timeout)", patience);
  return true;
}

Attempt attempt_job(Job job, const Supervision& supervision) {
  gpu_ordinal(job.device);  // A misspelt device needs no worker.
  const PreparedStack stack(supervision.stacks);
  job.libraries = stack.files().libraries;
  Attempt attempt;
  if (job.task != Task::kCapture && job.task < Task::kSurvey) attempt.opening = job.input;
  WorkerProcess worker(supervision.program, {"firstdiff", kWorkerArgument}, stack.environment());
  worker.channel().send(encode_message(job));
  for (auto heard = Clock::now(); !attempt.done;) {
    const bool news = worker.channel().wait(100);
    if (supervision.tick) supervision.tick(attempt.layer.value_or(-1), attempt.steps);
    if (news) {
      const std::optional<std::string> message = worker.channel().receive();
      if (!message) {
        explain_death(attempt, worker.wait(), job);
        break;
      }
      Update update = decode_update(*message);
      const bool enough = job.until_fault && update.row && fails_in_replay(*update.row);
      attempt.take(std::move(update));
      if (enough) break;
      heard = Clock::now();
    } else if (has_hung(attempt, job, supervision, heard)) {
      break;
    }
  }
  if (attempt.crashed() && attempt.phase == Phase::kRunningWithOthers) {
    attempt.message += ", in this layer or one that ran right after it (--no-sync)";
  }
  return attempt;
}

Attempt require_success(Attempt attempt) {
  if (attempt.trouble)
    throw Error(attempt.trouble == Trouble::kBadInput ? attempt.message : attempt.explanation());
  return attempt;
}

/// After a crash, a new worker runs the earlier layers again and writes the bundle around it.
Report supervise_capture(Job job, const Supervision& supervision) {
  while (true) {
    Attempt attempt = attempt_job(job, supervision);
    if (!attempt.crashed() || (job.crash && attempt.layer >= job.crash->layer)) {
      return require_success(std::move(attempt)).report.value();
    }
    job.crash = {attempt.layer.value(), anonymous(attempt.message),
                 attempt.phase == Phase::kRunningWithOthers};
  }
}

Report supervise_replay(const Job& job, const Supervision& supervision) {
  Attempt attempt = attempt_job(job, supervision);
  const bool reportable = attempt.was_interrupted() || (attempt.trouble == Trouble::kNoStack &&
                                                        job.replay.judge == Judge::kReplay);
  const bool cut_short = !attempt.done && !attempt.trouble;
  if (!(reportable || cut_short) || !attempt.report)
    return require_success(std::move(attempt)).report.value();

  Report& report = *attempt.report;
  if (attempt.stack) report.replay_stack = attempt.stack;
  LayerRecord record{.finding = {.note = anonymous(attempt.message)}};
  if (attempt.crashed()) {
    record.status = LayerStatus::kCrashed;
    record.finding.verdict = Verdict::kCrashed;
  } else if (!cut_short) {
    report.notes.push_back(text("the replay stopped: {}", anonymous(attempt.explanation())));
  }
  stop_replay(report, attempt.layer, record);
  return report;
}

}  // namespace

Report supervise_report(const Job& job, const Supervision& supervision) {
  if (job.task == Task::kCapture || job.task == Task::kReduce)
    return supervise_capture(job, supervision);
  if (job.task == Task::kReplay) return supervise_replay(job, supervision);
  return require_success(attempt_job(job, supervision)).report.value();
}

Recording supervise_inspection(const Job& job, const Supervision& supervision) {
  return require_success(attempt_job(job, supervision)).recording.value();
}

void supervise_harvest(const Job& job, const Supervision& supervision) {
  require_success(attempt_job(job, supervision));
}

Outcome supervise_trial(const Job& job, const Supervision& supervision) {
  Attempt attempt = attempt_job(job, supervision);
  if (!attempt.was_interrupted()) return require_success(std::move(attempt)).outcome.value();
  Outcome outcome = attempt.outcome.value_or(Outcome{});
  // Among layers that run back to back, a crash is laid to the first.
  if (attempt.crashed() && (attempt.layer == std::ssize(attempt.steps.names) - 1 ||
                            attempt.phase == Phase::kRunningWithOthers))
    outcome.record.finding.verdict = Verdict::kCrashed;
  return outcome;
}

Packing supervise_zip(const Job& job, const Supervision& supervision) {
  return require_success(attempt_job(job, supervision)).packing.value();
}

StackSurvey supervise_survey(const std::string& name, const StackPlace& place,
                             Supervision supervision) {
  StackSurvey survey{name};
  supervision.stacks = place.folders;
  try {
    survey.loaded =
        require_success(attempt_job({.task = Task::kSurvey, .python = {place.python}}, supervision))
            .stack.value();
  } catch (const Error& error) {
    survey.problem = error.what();
  }
  survey.mixed = speaks_of_mixture(survey.problem) || !mixture_in(survey.loaded).empty();
  return survey;
}

Census supervise_census(const Supervision& supervision) {
  Attempt attempt = attempt_job({.task = Task::kCensus}, supervision);
  return {std::move(attempt.gpus), anonymous(attempt.message)};
}

std::vector<TestResult> supervise_exam(const Exam& exam, const Supervision& supervision) {
  Attempt attempt = attempt_job({.task = Task::kExam, .exam = exam}, supervision);
  if (attempt.trouble) {
    const bool failed = attempt.trouble == Trouble::kDeviceFault;
    attempt.tests.push_back(
        {.group = exam.group,
         .name = attempt.steps.names.empty() ? "all" : attempt.steps.names.front(),
         .gpu = exam.gpu,
         .peer = exam.group == TestGroup::kLinks ? std::optional(exam.peer) : std::nullopt,
         .health = failed ? Health::kFailed : Health::kNotRun,
         .fault = Verdict::kCrashed,
         .detail = anonymous(attempt.message)});
    const TestResult last = attempt.tests.back();
    const std::vector<std::string> names = test_names(exam.group);
    for (auto name = std::ranges::find(names, last.name); name != names.end(); ++name) {
      if (*name == last.name) continue;
      attempt.tests.push_back({last.group, *name, last.gpu, last.peer, Health::kNotRun});
      attempt.tests.back().detail = "the test before it did not end";
    }
  }
  return std::move(attempt.tests);
}

}  // namespace firstdiff
