// The parts of the text report that Markdown and HTML show too. All that they return is sanitized.
#pragma once

#include <string>

#include "compare/result/report.h"

namespace firstdiff {

/// Unless `every_layer`, neighbours without a fault share a line. If that leaves many lines, it
/// has only those around the first fault, counts of the rest, and why layers were not judged.
std::string layer_table(const Report& report, bool every_layer);

/// Empty if there is no first_nan().
std::string nan_section(const Report& report);

std::string decision_section(const Report& report);

/// These are empty unless two recordings are compared. The first says why their outputs differ.
std::string answer_section(const Report& report);
std::string growth_section(const Report& report);
std::string unpaired_section(const Report& report);
std::string program_difference_lines(const ProgramDifference& difference);

/// The answer; the first divergence and any graver one, or else the first bit difference; the first
/// changed decision; and then the first NaN, unless it is that divergence's. It may be empty.
std::string findings_section(const Report& report);

/// What is known of one failing layer, without a heading.
std::string failure_lines(const LayerReport& layer);

/// Empty if no bits differ.
std::string outputs_section(const Report& report);

/// "faults in 1 of 10 layers". It quotes nothing from a bundle.
std::string verdict_detail(const Report& report);

}  // namespace firstdiff
