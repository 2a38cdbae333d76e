// Replaying a bundle in a worker, as `compare`, `reduce`, `pack`, `bisect` and `matrix` do.
#pragma once

#include "capture/worker/supervisor.h"
#include "compare/replay/replay.h"
#include "tools/common/task_steps.h"

namespace firstdiff {

struct ReplayTask {
  static constexpr const char* kName = "replay";
  using Result = Report;
  /// The report's outline, or else one layer's row.
  struct News {
    std::optional<Report> outline;
    int64_t layer = 0;
    LayerReport row;
  };

  BundleFiles bundle;
  std::string device = "auto";
  pytorch::PythonChoice python;
  ReplayOptions options;
  bool details = false;  ///< Collect what only the HTML report shows.

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }
  Report run(Worker& worker) const;
};

enum class ReplayEnd { kLastLayer, kFirstFault };

/// If the worker is interrupted, the report has what it had found by then.
Report supervise_replay(const ReplayTask& task, const Supervision& supervision,
                        ReplayEnd end = ReplayEnd::kLastLayer);

}  // namespace firstdiff
