// Which result of one program stands for which result of the other.
#pragma once

#include "compare/align/pairing.h"

namespace firstdiff::align {

struct ResultPair {
  Both<std::optional<ProgramResult>> results;  ///< One may be missing.
  /// False if they were paired by their order alone, among results that differ in number.
  bool is_certain = true;
  /// Set if the other side should have had it. It follows "only the capture".
  const char* lack = nullptr;
  int64_t row = 0;  ///< The last that runs before the programs take them.

  [[nodiscard]] const ProgramResult& any() const {
    return results[kCapture] ? *results[kCapture] : results[kReplay].value();
  }
  [[nodiscard]] bool is_whole() const { return results[kCapture] && results[kReplay]; }
  /// Whether both are floats or neither is, and their shapes differ only by axes of size 1.
  [[nodiscard]] bool has_one_form(const Runs& runs) const;
  [[nodiscard]] Both<TensorId> views() const {
    return {results[kCapture].value().tensor, results[kReplay].value().tensor};
  }
};

/// Whether both bundles list what their programs took, as those of format version 1 do not.
bool list_results(const Runs& runs);

/// In the order of their rows.
std::vector<ResultPair> pair_results(const Runs& runs, const Pairing& pairing);

}  // namespace firstdiff::align
