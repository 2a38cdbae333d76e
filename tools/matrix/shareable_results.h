// The results of `bisect` and `matrix`, fit to be pasted into a public issue. The terminal and the
// JSON have stacks and files as they were typed, since people and programs use those again.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// With anonymous names and notes. Names that differed still do.
Bisection shareable_result(Bisection bisection);

/// The same, but the nodes keep their names, which are what a matrix is asked for.
Matrix shareable_result(Matrix matrix);

}  // namespace firstdiff
