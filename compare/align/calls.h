// What the calls of layers say: whether two compute the same, and in which precision.
#pragma once

#include <string>
#include <unordered_map>

#include "compare/align/run.h"

namespace firstdiff::align {

struct ArgumentDifference {
  std::string sentence;
  double gap = 0;  ///< Relative, if both sides give a real number such as an epsilon; or else 0.
};

class Calls {
 public:
  /// How the arguments of two layers of one op differ, apart from tensors, dtypes and devices:
  /// "epsilon is 1e-05 in the capture and 0.001 in the replay". Real numbers may be `slack` apart,
  /// relative to their size.
  std::vector<ArgumentDifference> differences(const Layer& a, const Layer& b, double slack);

  /// The relative error of the coarsest rounding that the layer may do.
  double roundoff(const Run& run, int64_t layer);

  /// Whether two random layers started from one state of their generators. Empty if not recorded.
  std::optional<bool> share_generator(const Layer& a, const Layer& b);

 private:
  struct Parsed {
    Attributes arguments;
    std::string generator;
    double roundoff = 0;  ///< Of what happens within a region.
  };

  const Parsed& parsed(const Layer& layer);
  Attributes arguments_of(const Layer& layer);

  std::unordered_map<const std::string*, Parsed> parsed_;  ///< Equal texts share their memory.
};

/// 0 unless it is a float.
double roundoff_of(DType dtype);

/// "NAME is A in the capture and B in the replay".
std::string sides_text(std::string_view name, std::string_view capture, std::string_view replay);

}  // namespace firstdiff::align
