// Before main(), OpenBLAS starts a thread for each core, and they spin for a while. We never use
// them, and only a variable of the environment can prevent them, so that is set until main().
#pragma once

namespace firstdiff {

/// Restores that variable, for the programs that we start.
void unset_blas_threads();

}  // namespace firstdiff
