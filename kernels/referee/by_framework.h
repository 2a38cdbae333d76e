// Judging an opaque layer by its framework's float64 results (docs/pytorch.md has the allowance).
#pragma once

#include <map>
#include <optional>

#include "formats/array.h"
#include "kernels/backend.h"
#include "kernels/box.h"
#include "kernels/device.h"

namespace firstdiff {

/// How far the framework is to move the inputs, relatively, to show how much that matters.
double jitter_for(const Call& call);

/// A float is right, whatever moving the inputs would show, if its error is within this share of
/// its magnitude plus the results' root mean square.
double least_allowance_for(const Call& call);

/// The framework's results for all or part of one output.
struct ReferencePiece {
  int64_t output = 0;
  Box box;
  std::optional<double> rms;      ///< Of the whole result, if this is only a part.
  std::vector<ArrayPtr> results;  ///< The result; and for floats, two more from moved inputs.
};

class FrameworkTrial {
 public:
  FrameworkTrial(Device& device, const Call& call) : device_(device), call_(call) {}

  /// The finding's places are within the piece.
  Finding judge(const ReferencePiece& piece);

 private:
  struct Magnitudes {
    double rms = 0;
    double largest = 0;
    bool has_subnormals = false;  ///< For the processor, which has float16 in float32.
  };

  Finding judge_floats(const View& view, const ReferencePiece& piece);
  Finding judge_integers(const View& view, const Array& result);
  void allow_for_formula(const ReferencePiece& piece, double roundoff, std::vector<double>& slacks);
  const Magnitudes& magnitudes_of(size_t input);
  double largest_input();
  bool may_have_flushed();
  Finding hold(const View& view, const Array& result, const std::vector<double>& slacks);

  Device& device_;
  const Call& call_;
  std::map<size_t, Magnitudes> magnitudes_;
};

}  // namespace firstdiff
