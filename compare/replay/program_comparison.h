// The report on two recordings whose programs may differ.
#pragma once

#include "capture/worker/progress.h"
#include "compare/replay/stored_sides.h"

namespace firstdiff {

struct ProgramSides {
  const align::Runs& runs;
  const align::Pairing& pairing;
  StoredSides& stored;
  Progress& progress;
};

/// `report` has the capture's layers and `replayed` the replay's, each with its finding as
/// `capture`. Afterwards the report has the layers of both, with their verdicts.
void compare_programs(Report& report, std::vector<LayerReport> replayed, const ProgramSides& sides);

}  // namespace firstdiff
