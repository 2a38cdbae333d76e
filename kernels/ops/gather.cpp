// Picking by index: slices along one axis as an embedding does, single elements, or by tuples.
#include "kernels/ops/indexing.h"

namespace firstdiff::ops::gather {

enum class Kind { kSlices, kElements, kTuples };

struct Reference {
  static constexpr const char* kModule = "gather";

  Kind kind = Kind::kSlices;
  int32_t axis = 0;  ///< The first that is indexed.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const int64_t offset = source(x, context.input(1), position);
    return offset < 0 ? Estimate{.leeway = Leeway::kInvalid} : copy_of(x, offset);
  }

 private:
  /// The offset in x, or -1 if an index lies outside.
  [[nodiscard]] int64_t source(const Operand& x, const Operand& indices, int64_t position) const {
    if (kind == Kind::kElements) {
      Dims place = indices.index_of(position);
      place[axis] = index_within(indices, indices.at(place), x.shape[axis]);
      return place[axis] < 0 ? -1 : x.at(place);
    }
    const bool tuples = kind == Kind::kTuples;
    const int end = axis + (tuples ? static_cast<int>(indices.shape[indices.rank - 1]) : 1);
    const int64_t inner = x.span(end, x.rank);
    const int64_t picks = tuples ? indices.span(axis, indices.rank - 1) : indices.size;
    const int64_t slice = position / inner;
    const int64_t target = tuples ? tuple_target(x, axis, indices, slice)
                                  : index_within(indices, indices.at(slice % picks), x.shape[axis]);
    if (target < 0) return -1;
    return x.at((slice / picks * x.span(axis, end) + target) * inner + position % inner);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(2, 2);
  const DType dtype = signature.dtype(0, 1);
  const Shape indices = signature.shape(1);
  if (kind == Kind::kElements) {
    return {Reference{kind, element_index_axis(signature)}, dtype, indices};
  }
  if (kind == Kind::kTuples) {
    const int64_t batch = signature.integer("batch_dims", 0);
    const Shape shape = tuple_slices_shape(signature, batch);
    return {Reference{kind, static_cast<int32_t>(batch)}, dtype, shape};
  }
  require_integer_indices(signature);
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  Shape shape = signature.shape(0);
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  return {Reference{kind, axis}, dtype, shape};
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"gather", "gather_elements", "gather_nd"}, plan);
}
#endif

}  // namespace firstdiff::ops::gather
