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

void add_weights_option(Options& options, BundleFiles& bundle);

Option python_option(pytorch::PythonChoice& python);
Option import_option(pytorch::PythonChoice& python);

/// Those of --import that are files, and not the names of modules.
std::vector<std::filesystem::path> imported_files(const pytorch::PythonChoice& python);

/// --native, --chained, --settings, and the options of the functions above.
void add_replay_options(Options& options, ReplayTask& replay, Supervision& supervision);

/// Throws if the options contradict each other, or if one is given though no layer runs. `idle`
/// says why none runs, as in "with --layer", and is null if layers do run.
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

/// Parses a number of at least 0.
double parse_amount(const std::string& typed, const std::string& option);

}  // namespace firstdiff
