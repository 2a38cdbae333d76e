// Running a model and writing its bundle.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "capture/record/assumptions.h"
#include "capture/record/recorded_outputs.h"
#include "capture/run/layer_run.h"

namespace firstdiff {

struct Crash {
  int64_t layer = 0;
  std::string reason;
  bool back_to_back = false;  ///< It crashed under --no-sync, after every layer had run alone.
};

struct CaptureOptions {
  Keep keep = Keep::kFull;
  RunOptions run;
  /// If set, these are stored and judged in place of a run.
  std::optional<RecordedOutputs> recorded;
  std::string recorded_by;  ///< The runtime that they came from, if the user named it.
  /// Called if a run that is right so far breaks one of the model's assumptions. It throws to start
  /// again with a corrected model. If it returns, the later layers are skipped.
  std::function<void(const Correction&)> correct;
  /// The crash of an earlier attempt. The layers before it run again, to restore its inputs.
  std::optional<Crash> crash;
};

/// Writes a complete bundle to `path`, or throws.
Recording capture(const Model& model, Backend& backend, const CaptureOptions& options,
                  const std::filesystem::path& path, Progress& progress);

}  // namespace firstdiff
