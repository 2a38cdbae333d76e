// Running a bundle's layers again, and comparing each with what was captured.
#pragma once

#include <optional>

#include "capture/run/layer_run.h"
#include "compare/result/report.h"

namespace firstdiff {

class DetailCollector;

enum class Settings { kRecorded, kDefaults };
constexpr auto enum_names(Settings /*tag*/) { return std::array{"recorded", "defaults"}; }

struct ReplayOptions {
  bool chained = false;
  Judge judge = Judge::kBoth;
  Settings settings = Settings::kRecorded;
  std::optional<Precision> precision;
  std::optional<Tolerance> tolerance;
  RunOptions run;
};

/// Receives each result as soon as it is known, so that a crash loses nothing.
class ReplayProgress : public Progress {
 public:
  virtual void decided(int64_t /*layer*/, const LayerReport& /*row*/) {}
};

/// The report before any layer has run, with the capture side's findings.
Report replay_outline(const Bundle& bundle, const ReplayOptions& options);

/// Completes the outline.
void replay(const Bundle& bundle, Backend& backend, const ReplayOptions& options, Report& report,
            ReplayProgress& progress, DetailCollector* details = nullptr);

/// Completes a replay that stopped early: `layer`, if any, gets `record`, and the layers that were
/// not reached keep what the capture side knows.
void stop_replay(Report& report, std::optional<int64_t> layer, const LayerRecord& record);

}  // namespace firstdiff
