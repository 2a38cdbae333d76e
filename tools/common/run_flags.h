// The options that say where and how layers run.
#pragma once

#include "tools/common/command.h"
#include "tools/common/replay_task.h"

namespace firstdiff {

Option stack_option(Supervision& supervision);

/// --device and --stack.
void add_place_options(Options& options, std::string& device, Supervision& supervision);

/// --precision, --repeat, --no-sync, --timeout, and the overrides of the libraries' choices.
void add_run_options(Options& options, std::optional<Precision>& precision, RunOptions& run,
                     Supervision& supervision);

/// --weights.
void add_weights_option(Options& options, BundleFiles& bundle);

/// All of those, and --python, --native, --chained and --settings.
void add_replay_options(Options& options, ReplayTask& replay, Supervision& supervision);

/// Throws if they contradict each other, or if any is given though nothing runs. `idle` says when
/// that is, as in "with --layer", or is null.
void check_replay_options(const ReplayTask& replay, const Supervision& supervision,
                          const char* idle);

/// The files that a replay reads or runs, with the stacks that were typed for it.
std::vector<std::filesystem::path> files_of(const ReplayTask& replay,
                                            const std::vector<std::string>& stacks = {});

/// --rtol and --atol.
void add_tolerance_options(Options& options, std::optional<Tolerance>& tolerance);

/// The name of an option in use that means nothing unless layers run, or null.
const char* first_run_option(const RunOptions& run);

uint64_t parse_whole_number(const std::string& typed, const std::string& option);

/// A number of at least 0.
double parse_amount(const std::string& typed, const std::string& option);

}  // namespace firstdiff
