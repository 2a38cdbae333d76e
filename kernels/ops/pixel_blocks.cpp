// Rearranging channels into square blocks of pixels, and back.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::pixel_blocks {

enum class Kind { kDepthToSpace, kSpaceToDepth };
/// Whether the place in the block is the major (kDcr) or the minor part of a channel's number.
enum class Mode { kDcr, kCrd };

struct Reference {
  static constexpr const char* kModule = "pixel_blocks";

  Kind kind = Kind::kDepthToSpace;
  Mode mode = Mode::kDcr;
  int64_t side = 1;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const Dims to = context.result().index_of(position);
    const int64_t area = side * side;
    if (kind == Kind::kDepthToSpace) {
      const int64_t place = to[2] % side * side + to[3] % side;
      const int64_t deep =
          mode == Mode::kDcr ? place * context.result().shape[1] + to[1] : to[1] * area + place;
      return copy_of(x, x.at(Dims{to[0], deep, to[2] / side, to[3] / side}));
    }
    const int64_t place = mode == Mode::kDcr ? to[1] / x.shape[1] : to[1] % area;
    const int64_t channel = mode == Mode::kDcr ? to[1] % x.shape[1] : to[1] / area;
    return copy_of(
        x, x.at(Dims{to[0], channel, to[2] * side + place / side, to[3] * side + place % side}));
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(1, 1);
  if (signature.rank(0) != 4) signature.reject("it needs 4 dimensions");
  const int64_t side = signature.integers("blocksize", 1, 1).front();
  Shape shape = signature.shape(0);
  for (size_t axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == 1 ? side * side : side;
    const bool shrinks = (axis == 1) == (kind == Kind::kDepthToSpace);
    if (shrinks && shape[axis] % factor != 0) {
      signature.reject("axis {} must be a multiple of {}", axis, factor);
    }
    shape[axis] = shrinks ? shape[axis] / factor : element_count(Shape{shape[axis], factor});
  }
  return {Reference{kind, signature.choice<Mode>("mode", {"DCR", "CRD"}), side}, signature.dtype(),
          shape};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"depth_to_space", "space_to_depth"}, plan);
}
#endif

}  // namespace firstdiff::ops::pixel_blocks
