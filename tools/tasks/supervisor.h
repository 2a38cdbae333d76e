// The supervisor's side: it starts a worker, and still reports when that crashes or hangs.
#pragma once

#include <functional>

#include "capture/stacks/place.h"
#include "tools/tasks/job.h"

namespace firstdiff {

struct Supervision {
  std::filesystem::path program = "/proc/self/exe";  ///< The worker.
  std::vector<std::filesystem::path> stacks;         ///< --stack folders.
  /// Seconds that one layer may run, or 0 for ever. Empty: kGpuPatience on a GPU, else no limit.
  std::optional<double> timeout;
  /// Seconds that opening a bundle may take, and one more for each MB.
  double opening_patience = 120;
  /// Seconds that a survey or a replay may take to load its stack, unless `timeout` allows more.
  double loading_patience = 600;
  /// Called for each layer, and several times a second. It may throw to stop the work.
  std::function<void(int64_t step, const Steps& steps)> tick;
};

/// An old stack on a new GPU may spend many minutes compiling in its first call.
constexpr double kGpuPatience = 900;

/// Runs a job that ends in a report. `job.output` is complete when this returns.
Report supervise_report(const Job& job, const Supervision& supervision);

Recording supervise_inspection(const Job& job, const Supervision& supervision);

void supervise_harvest(const Job& job, const Supervision& supervision);

/// A crash of the case's last layer is a result. Any other crash or a lack of memory is
/// `incomplete`.
Outcome supervise_trial(const Job& job, const Supervision& supervision);

Packing supervise_zip(const Job& job, const Supervision& supervision);

/// Loads a stack in a worker, without a GPU. Whatever goes wrong is the survey's `problem`.
StackSurvey supervise_survey(const std::string& name, const StackPlace& place,
                             Supervision supervision);

struct Census {
  std::vector<GpuFacts> gpus;
  std::string problem;  ///< Why there are none.
};
Census supervise_census(const Supervision& supervision);

/// A test that crashes, hangs or cannot run is the last of the results.
std::vector<TestResult> supervise_exam(const Exam& exam, const Supervision& supervision);

}  // namespace firstdiff
