#include "kernels/core/views.h"

#include <algorithm>

#include "base/error.h"

namespace firstdiff {
namespace {

static_assert(kViewRank == kMaxRank);

std::span<const int64_t> leading(const Dims& dims, int32_t rank) {
  return std::span(dims).first(static_cast<size_t>(std::max(rank, 0)));
}

}  // namespace

Dims dims_of(const Shape& values) {
  if (values.size() > kMaxRank) {
    fail("{} has {} dimensions; the limit is {}", shape_text(values), values.size(), kMaxRank);
  }
  Dims dims{};
  std::copy(values.begin(), values.end(), dims.begin());
  return dims;
}

View make_view(void* data, const TensorType& type, const Shape& strides) {
  return {.data = data,
          .dtype = type.dtype,
          .rank = static_cast<int32_t>(type.shape.size()),
          .shape = dims_of(type.shape),
          .strides = dims_of(strides)};
}

View contiguous_view(void* data, const TensorType& type) {
  return make_view(data, type, contiguous_strides(type.shape));
}

Shape shape_of(const View& view) {
  const auto shape = leading(view.shape, view.rank);
  return {shape.begin(), shape.end()};
}

TensorType type_of(const View& view) { return {view.dtype, shape_of(view)}; }

bool is_contiguous(const View& view) {
  return is_contiguous(leading(view.shape, view.rank), leading(view.strides, view.rank));
}

int64_t reach_of(const View& view) {
  if (!view.present()) return 0;
  return extent(leading(view.shape, view.rank), leading(view.strides, view.rank)) *
         size_of(view.dtype);
}

bool overlap(const View& a, const View& b) {
  const auto start_a = reinterpret_cast<intptr_t>(a.data);
  const auto start_b = reinterpret_cast<intptr_t>(b.data);
  return std::max(start_a, start_b) < std::min(start_a + reach_of(a), start_b + reach_of(b));
}

View with_unit_axis(View view, int axis, int64_t stride) {
  for (int moved = view.rank++; moved > axis; --moved) {
    view.shape.at(moved) = view.shape[moved - 1];
    view.strides.at(moved) = view.strides[moved - 1];
  }
  view.shape.at(axis) = 1;
  view.strides.at(axis) = stride;
  return view;
}

View transposed_matrices(View view) {
  if (!view.present()) return view;
  std::swap(view.shape[view.rank - 2], view.shape[view.rank - 1]);
  std::swap(view.strides[view.rank - 2], view.strides[view.rank - 1]);
  return view;
}

Operand operand_of(const View& view) {
  return {view, view.count(), is_contiguous(view), 0, view.count()};
}

}  // namespace firstdiff
