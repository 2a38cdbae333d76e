// The PTX that is embedded in the program.
#pragma once

#include <string_view>

namespace firstdiff {

/// The module of a file in kernels/ops/, or of a .cu file here. Null in a build for the CPU alone.
const char* embedded_ptx(std::string_view module);

}  // namespace firstdiff
