// One finding for a layer whose outputs are judged a piece at a time.
#pragma once

#include <map>

#include "formats/core/findings.h"
#include "kernels/core/backend.h"
#include "kernels/core/box.h"

namespace firstdiff {

class PiecewiseFinding {
 public:
  explicit PiecewiseFinding(const Call& call) : call_(call) {}

  /// The finding's places are within the box. An output's pieces come in row-major order.
  void add(int64_t output, const Box& box, Finding finding);

  /// Counts elements that are known to be right without being judged.
  void add_right(int64_t output, int64_t count);

  /// Whether more pieces would only cost time.
  [[nodiscard]] bool has_failed_enough() const;

  /// The layer's finding. An output with an element that was left out does not pass.
  [[nodiscard]] Finding whole() const;

 private:
  struct Progress {
    Finding finding{.verdict = Verdict::kRounding};
    int64_t seen = 0;
    bool in_parts = false;
    int failed_parts = 0;
    int undecided_parts = 0;
  };

  [[nodiscard]] Finding of_output(int64_t output) const;

  const Call& call_;
  std::map<int64_t, Progress> outputs_;
};

}  // namespace firstdiff
