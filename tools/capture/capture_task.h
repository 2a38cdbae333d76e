// Running a model and writing its bundle, in a worker.
#pragma once

#include "base/anonymous.h"
#include "capture/record/capture.h"
#include "capture/worker/supervisor.h"
#include "compare/result/report.h"
#include "tools/common/task_steps.h"

namespace firstdiff {

struct CaptureTask {
  static constexpr const char* kName = "capture";
  using Result = Report;

  std::filesystem::path model;
  std::filesystem::path output;
  std::filesystem::path recorded;  ///< The file of --recorded, or empty.
  std::string recorded_by;
  std::map<std::string, std::filesystem::path> inputs;
  std::map<std::string, Shape> shapes;
  std::optional<uint64_t> seed;
  Keep keep = Keep::kFull;
  std::string device = "auto";
  std::optional<Precision> precision;
  RunOptions run_options;
  bool details = false;  ///< Collect what only the HTML report shows.
  /// The files that the command will write. None may be a file that the model names.
  std::vector<std::filesystem::path> targets;
  std::optional<Crash> crash;

  [[nodiscard]] Stage first_stage() const { return {Stage::Kind::kReadingFile, model}; }
  Report run(Worker& worker) const;
};

/// Calls capture(), and returns the report on the new bundle.
Report capture_and_report(Worker& worker, const Model& model, Backend& backend,
                          const CaptureOptions& options, const std::filesystem::path& output,
                          bool details);

/// Supervises a task that captures. After a crash, a new worker runs the earlier layers again, and
/// records the crash in the bundle.
template <class Task>
Report supervise_capture(Task task, const Supervision& supervision) {
  for (std::optional<NoteKind> cause;;) {
    auto tried = attempt(task, supervision);
    if (!tried.crashed() || (task.crash && tried.layer >= task.crash->layer)) {
      Report report = tried.take_result();
      report.stopped_by = cause;
      return report;
    }
    cause = tried.failure->reason.kind;
    task.crash = {tried.layer.value(), anonymous(tried.failure->reason.detail),
                  tried.phase == Phase::kRunningWithOthers};
  }
}

}  // namespace firstdiff
