// The names of GPU kernels, as a recording keeps them.
#pragma once

#include <string>
#include <vector>

namespace firstdiff {

/// Demangled, without "void" and the parameters, and cut to 240 characters.
std::string readable_kernel_name(const std::string& symbol);

/// Appends the names that `kernels` lacks, until it has 8.
void add_kernel_names(std::vector<std::string>& kernels, const std::vector<std::string>& names);

}  // namespace firstdiff
