// The options that say where and how layers run.
#pragma once

#include "cli/command.h"
#include "tools/tasks/supervisor.h"

namespace firstdiff::cli {

Option stack_option(Supervision& supervision);

/// --device and --stack.
void add_place_options(Options& options, Job& job, Supervision& supervision);

/// --precision, --repeat, --no-sync, --timeout, and the overrides of the libraries' choices.
void add_run_options(Options& options, Job& job, Supervision& supervision);

/// --weights.
void add_weights_option(Options& options, Job& job);

/// All of those, and --python, --native, --chained and --settings.
void add_replay_options(Options& options, Job& job, Supervision& supervision);

/// Throws if they contradict each other, or if any is given though nothing runs. `idle` says when
/// that is, as in "with --layer", or is null.
void check_replay_options(const Job& job, const Supervision& supervision, const char* idle);

/// The files that a job reads or runs, with the stacks that were typed for it.
std::vector<std::filesystem::path> files_of(const Job& job,
                                            const std::vector<std::string>& stacks = {});

/// --rtol and --atol.
void add_tolerance_options(Options& options, std::optional<Tolerance>& tolerance);

/// The name of an option in use that means nothing unless layers run, or null.
const char* first_run_option(const RunOptions& run);

uint64_t parse_whole_number(const std::string& typed, const std::string& option);

/// A number of at least 0.
double parse_amount(const std::string& typed, const std::string& option);

}  // namespace firstdiff::cli
