// What `reduce` asks of its workers. Each makes its case anew from the bundle.
#pragma once

#include "tools/capture/capture_task.h"
#include "tools/common/replay_task.h"
#include "tools/reduce/case.h"

namespace firstdiff {

struct CaseSource {
  ReplayTask replay;                 ///< The replay that showed the fault.
  std::filesystem::path recomputed;  ///< The output of a RecomputeTask, or empty.
};

/// Gets back the operands of `layers` that the bundle lacks.
struct RecomputeTask {
  static constexpr const char* kName = "recompute_operands";
  struct Result {};

  ReplayTask replay;
  std::vector<int64_t> layers;
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return replay.bundle.opening(); }
  Result run(Worker& worker) const;
};

/// Runs a case, and writes nothing.
struct TryCaseTask {
  static constexpr const char* kName = "try_case";
  using Result = CaseResult;
  using News = CaseResult;  ///< The result without its record, before any layer runs.

  CaseSource source;
  Case wanted;

  [[nodiscard]] Stage first_stage() const { return source.replay.bundle.opening(); }
  CaseResult run(Worker& worker) const;
};

/// A crash of the last layer is `crashed`. Other crashes and lack of memory are `incomplete`.
CaseResult supervise_case(const TryCaseTask& task, const Supervision& supervision);

/// Runs a case, and writes its bundle.
struct CaptureCaseTask {
  static constexpr const char* kName = "capture_case";
  using Result = Report;

  CaseSource source;
  Case wanted;
  Notes notes;
  std::filesystem::path output;
  std::optional<Crash> crash;

  [[nodiscard]] Stage first_stage() const { return source.replay.bundle.opening(); }
  Report run(Worker& worker) const;
};

/// Cuts a compiled region down to fewer nodes, and writes their bundle.
struct CutRegionTask {
  static constexpr const char* kName = "cut_region";
  struct Result {
    Finding finding;  ///< That of the bundle, or `incomplete` if there is none.
    int64_t nodes_before = 0;
    int64_t nodes = 0;
    int64_t runs = 0;
  };

  CaseSource source;
  int64_t layer = 0;
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return source.replay.bundle.opening(); }
  Result run(Worker& worker) const;
};

/// Writes a bundle of one layer as it was recorded. Nothing runs.
struct CutLayerTask {
  static constexpr const char* kName = "cut_layer";
  using Result = Report;

  BundleFiles bundle;
  int64_t layer = 0;
  Notes notes;
  std::filesystem::path output;

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }
  Report run(Worker& worker) const;
};

}  // namespace firstdiff
