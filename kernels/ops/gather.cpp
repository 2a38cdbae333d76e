// Picking by index: slices along one axis as an embedding does, single elements, or by tuples.
#include "kernels/ops/indexing.h"

namespace firstdiff::ops::gather {

enum class Kind { kSlices, kElements, kTuples, kPerAxis };

struct Reference {
  static constexpr const char* kModule = "gather";

  Kind kind = Kind::kSlices;
  int32_t axis = 0;     ///< The first axis that is indexed.
  int32_t indexed = 0;  ///< For kPerAxis, how many axes are indexed.

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const int64_t offset = kind == Kind::kPerAxis ? source_per_axis(context, position)
                                                  : source(x, context.input(1), position);
    return offset < 0 ? Estimate{.exemption = Exemption::kInvalid} : copy_of(x, offset);
  }

 private:
  /// Each further operand indexes one axis. The result has their broadcast shape for those axes.
  [[nodiscard]] int64_t source_per_axis(const Context& context, int64_t position) const {
    const Operand& x = context.input(0);
    const int end = axis + indexed;
    const int picks_end = context.result().rank - (x.rank - end);
    const Dims place = context.result().index_of(position);
    Dims source = place;
    for (int i = end; i < x.rank; ++i) source[i] = place[picks_end + i - end];
    for (int i = axis; i < end; ++i) {
      const Operand& indices = context.input(1 + i - axis);
      Dims own{};
      for (int k = 0; k < indices.rank; ++k) {
        own[k] = indices.shape[k] == 1 ? 0 : place[picks_end - indices.rank + k];
      }
      source[i] = index_within(indices, indices.at(own), x.shape[i]);
      if (source[i] < 0) return -1;
    }
    return x.at(source);
  }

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

Plan per_axis(Signature& signature) {
  signature.expect_inputs(2, Signature::kAnyNumber);
  Shape shape = signature.shape(0);
  const int32_t axis = signature.axis(signature.integer("axis", 0), signature.rank(0));
  const int32_t indexed = signature.input_count() - 1;
  if (axis + indexed > signature.rank(0)) signature.reject("it has more indices than x has axes");
  Shape picks;
  for (int i = 1; i <= indexed; ++i) {
    if (is_float(signature.input(i).dtype)) signature.reject("the indices must be integers");
    picks = signature.broadcast(picks, signature.shape(i));
  }
  const auto first = shape.begin() + axis;
  shape.insert(shape.erase(first, first + indexed), picks.begin(), picks.end());
  return {Reference{Kind::kPerAxis, axis, indexed}, signature.dtype(0, 1), shape};
}

Plan plan(Signature& signature, Kind kind) {
  if (kind == Kind::kPerAxis) return per_axis(signature);
  signature.expect_inputs(2, 2);
  const DType dtype = signature.dtype(0, 1);
  const Shape indices = signature.shape(1);
  if (kind == Kind::kElements) {
    return {Reference{kind, element_index_axis(signature)}, dtype, indices};
  }
  if (kind == Kind::kTuples) {
    const int64_t batch = signature.integer("batch_dims", 0);
    const Shape shape = tuple_slices_shape(signature, signature.shape(0), batch);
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
  return define_kinds({"gather", "gather_elements", "gather_nd", "index"}, plan);
}
#endif

}  // namespace firstdiff::ops::gather
