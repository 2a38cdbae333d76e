// The places in a batch of sequences that an attention mask marks as padding. Their values mean
// nothing, and two forms of one model often give different ones.
#pragma once

#include "compare/align/distance.h"
#include "compare/align/run.h"

namespace firstdiff::align {

struct PaddingMask {
  int64_t batch = 0;
  int64_t length = 0;
  std::vector<bool> is_padding;  ///< By sequence, and then by place.

  /// Sets the padded elements of a tensor that has the mask's two axes to zero.
  void blank(const Shape& shape, Values& values) const;
};

class Padding {
 public:
  explicit Padding(const Run& run);

  /// The latest mask before the view that fits its shape, if that marks any padding; or null.
  const PaddingMask* mask_for(TensorId view);

 private:
  struct Candidate {
    TensorId write = kNoTensor;
    int64_t first_layer = 0;
    bool is_read = false;
    std::optional<PaddingMask> mask;  ///< Empty if its values are not those of a mask.
  };

  const Run& run_;
  std::vector<Candidate> candidates_;  ///< In the order of their first layers.
};

}  // namespace firstdiff::align
