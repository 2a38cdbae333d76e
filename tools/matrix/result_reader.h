// Reading a result that another process wrote.
#pragma once

#include "tools/matrix/matrix.h"

namespace firstdiff {

/// From the JSON of `matrix` or of `compare`. Throws if it is neither, or is damaged; the message
/// does not name the file, so that files with the same defect agree.
Matrix read_result(std::string_view contents, FailOn fail_on);

}  // namespace firstdiff
