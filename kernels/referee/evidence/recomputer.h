// Recomputes single elements on the CPU, since the GPU may be the broken part.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "formats/core/findings.h"
#include "kernels/core/backend.h"
#include "kernels/core/memory.h"
#include "kernels/shapes/op.h"

namespace firstdiff {

class OperandPages;

class Recomputer {
 public:
  struct Result {
    JudgedElement element;
    bool right = false;
    double emulated = 0;    ///< The result with its operands narrowed, if the arithmetic does that.
    bool doubtful = false;  ///< It counts as right only because it cannot be judged.
  };

  /// Fetches from `memory` just the pages that an element needs.
  Recomputer(Memory& memory, const Plan& plan, const Call& call);
  /// Reads from excerpts alone, and throws std::out_of_range for a value that they lack.
  Recomputer(const std::vector<OperandExcerpt>& excerpts, const Plan& plan, const Call& call);
  Recomputer(const Recomputer&) = delete;
  Recomputer& operator=(const Recomputer&) = delete;
  ~Recomputer();

  Result at(Place place, const Arithmetic& arithmetic);

  /// Long sums are spread over the cores, and effort() then does not count their reads.
  std::vector<Result> at(std::span<const Place> places, const Arithmetic& arithmetic);

  /// The operand values that the element depends on; empty if there are too many to store.
  std::vector<OperandExcerpt> evidence(Place place);

  /// The work so far, in values read. Fetching a page from a GPU counts as 512 values.
  [[nodiscard]] int64_t effort() const;

 private:
  class PerThread;

  /// Unlike at(), this gives the result of the narrowed operands as the reference.
  std::vector<Result> compute(std::span<const Place> places, const Arithmetic& arithmetic);
  [[nodiscard]] bool is_worth_threads(int64_t places) const;

  const Plan& plan_;
  const Call& call_;
  std::vector<std::unique_ptr<OperandPages>> pages_;  ///< Inputs, then outputs; none on the host.
  std::unique_ptr<PerThread> main_thread_;
  std::map<Place, double> truths_;  ///< Caches the true results, for all ways of narrowing.
};

/// Whether it is a norm, or the gradient of one, whose sums may have millions of terms.
bool is_large_norm(const Plan& plan, const Call& call);

/// Up to `most` places from all over an output of `size` elements.
std::vector<Place> spread_places(int output, int64_t size, int64_t most);

/// The arithmetic for gathering and rechecking evidence. It reads no neighbouring elements.
Arithmetic evidence_arithmetic(const Call& call, Place place);

}  // namespace firstdiff
