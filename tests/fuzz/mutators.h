// Changes that keep a file's syntax, so that it gets past the syntax checks to what lies behind.
#pragma once

#include <random>
#include <string>

namespace firstdiff::fuzz {

/// Replaces a number with one that arithmetic tends to trip over.
std::string mutate_json(std::string source, std::mt19937& random);

/// Does that to an attribute, a size or a constant, or changes a dtype, a rank or the operands.
std::string mutate_onnx(std::string source, std::mt19937& random);

}  // namespace firstdiff::fuzz
