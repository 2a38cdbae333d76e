// The PTX that is embedded in the program.
#pragma once

#include <string_view>

namespace firstdiff {

/// The module of a file in kernels/ops/, or of a .cu file here. Null in a build for the CPU alone.
/// Its first line is a comment with the module's name, as in "// conv".
const char* embedded_ptx(std::string_view module);

/// That module with only one of its kernels. Where no machine code fits, the driver compiles every
/// kernel that it is given, which takes seconds. The text stays valid until exit.
const char* embedded_kernel(std::string_view module, std::string_view kernel);

}  // namespace firstdiff
