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

class Probe {
 public:
  struct Result {
    JudgedElement element;
    bool right = false;
    double emulated = 0;  ///< The result with its operands narrowed, if the arithmetic does that.
  };

  /// Fetches from `memory` just the pages that an element needs.
  Probe(Memory& memory, const Plan& plan, const Call& call);
  /// Reads from excerpts alone, and throws std::out_of_range for a value that they lack.
  Probe(const std::vector<OperandExcerpt>& excerpts, const Plan& plan, const Call& call);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  Result at(Place place, const Arithmetic& arithmetic);

  /// The same for each place. Long sums are spread over the cores, and effort() misses their reads.
  std::vector<Result> at(std::span<const Place> places, const Arithmetic& arithmetic);

  /// The operand values that the element depends on; empty if there are too many to store.
  std::vector<OperandExcerpt> evidence(Place place);

  /// The work so far, counted in values read. A page from a GPU counts as many.
  [[nodiscard]] int64_t effort() const;

 private:
  class Lane;

  /// Leaves narrowed operands' results as the reference.
  std::vector<Result> compute(std::span<const Place> places, const Arithmetic& arithmetic);
  [[nodiscard]] bool is_worth_threads(int64_t places) const;

  const Plan& plan_;
  const Call& call_;
  std::vector<std::unique_ptr<OperandPages>> pages_;  ///< Inputs, then outputs; none on the host.
  std::unique_ptr<Lane> lane_;
  std::map<Place, double> truths_;  ///< Each way of narrowing needs the same ones.
};

/// Up to `most` places from all over an output of `size` elements.
std::vector<Place> spread_places(int output, int64_t size, int64_t most);

/// The arithmetic under which evidence is gathered and recomputed: it reads no neighbours.
Arithmetic evidence_arithmetic(const Call& call, Place place);

}  // namespace firstdiff
