// The options that say where and how layers run.
#pragma once

#include "cli/command.h"
#include "compare/jobs/supervisor.h"

namespace firstdiff::cli {

/// --device and --stack.
void add_place_options(Options& options, Job& job, Supervision& supervision);

/// --precision, --repeat, --timeout, and the overrides of the libraries' choices.
void add_run_options(Options& options, Job& job, Supervision& supervision);

uint64_t parse_whole_number(const std::string& typed, const std::string& option);

}  // namespace firstdiff::cli
