// The whole program, apart from main().
#pragma once

#include "capture/worker/worker.h"

namespace firstdiff::cli {

/// Returns the exit code. `open` gives a worker its back end.
int run_program(int count, char** arguments, const BackendOpener& open);

}  // namespace firstdiff::cli
