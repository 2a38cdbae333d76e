#include "kernels/cuda/calls/cudnn_tensor.h"

#include <algorithm>

namespace firstdiff::cuda {
namespace {

int64_t reach(const View& view) { return reach_of(view) / size_of(view.dtype); }

/// How many batch items cuDNN can address at once.
int64_t addressable_items(const View& view) {
  const int64_t item = reach(narrowed(view, 0, 0, 1));
  if (item > kIntLimit) fail<Inexpressible>("2^31 elements in one batch item");
  return std::max<int64_t>(kIntLimit / std::max(item, view.strides[0]), 1);
}

}  // namespace

Ints to_ints(std::span<const int64_t> values) {
  Ints ints{};
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] > kIntLimit) fail<Inexpressible>("a size or stride of 2^31");
    ints.at(i) = static_cast<int>(values[i]);
  }
  return ints;
}

Ints window_ints(const WindowDims& dims, int rank) {
  return to_ints(std::span(dims).last(static_cast<size_t>(rank - 2)));
}

View with_two_spatial_axes(View view) {
  while (view.rank < 4) view = with_unit_axis(view, std::min(view.rank, 2));
  return view;
}

Layout working_layout(const LibraryAttempt& attempt, const View& x) {
  return attempt.plain() ? Layout::kRowMajor : nearest_layout(x);
}

bool cudnn_takes(const View& view) {
  const View item = narrowed(view, 0, 0, 1);
  if (item.count() > kIntLimit) fail<Inexpressible>("2^31 elements in one batch item");
  return is_unaliased(view) && reach(item) <= kIntLimit;
}

View cudnn_input(LibraryAttempt& attempt, const View& x, Layout layout) {
  return attempt.input(x, cudnn_takes(x), layout, "the input");
}

View cudnn_output(LibraryAttempt& attempt, const View& y, Layout layout) {
  return attempt.output(y, cudnn_takes(y) && !attempt.overwrites_input(y), layout);
}

View padded_copy(LibraryAttempt& attempt, const View& x, const WindowDims& before,
                 const WindowDims& after, double value, Layout layout) {
  const int shift = kWindowAxes - x.rank;
  View whole = x;
  for (int axis = 2; axis < x.rank; ++axis) {
    whole.shape[axis] += before[axis + shift] + after[axis + shift];
  }
  whole = attempt.temporary(whole, layout);
  attempt.fill(whole, value);
  View inside = whole;
  for (int axis = 2; axis < x.rank; ++axis) {
    inside = narrowed(inside, axis, before[axis + shift], x.shape[axis]);
  }
  attempt.session().device().assign(inside, x);
  attempt.substitute("padded copy of the input");
  return whole;
}

void require_dtype(const CudnnApi& cudnn, DType dtype) {
  if (dtype == DType::kBFloat16 && !cudnn.version().is_at_least(8, 1)) {
    fail<Unsupported>("cuDNN {} has no bfloat16, which came with 8.1", cudnn.version().dotted());
  }
}

View as_cudnn_sees(const View& view, Layout layout) {
  return with_plain_unit_strides(view, is_packed(view, layout) ? layout : nearest_layout(view));
}

Handle describe_tensor(const CudnnApi& cudnn, const View& view, Layout layout) {
  require_dtype(cudnn, view.dtype);
  const View plain = as_cudnn_sees(view, layout);
  const auto rank = static_cast<size_t>(view.rank);
  Handle descriptor = make_handle(cudnn.create_tensor, cudnn.destroy_tensor);
  cudnn.set_tensor(descriptor.get(), cudnn_type(view.dtype), view.rank,
                   to_ints({plain.shape.data(), rank}).data(),
                   to_ints({plain.strides.data(), rank}).data());
  return descriptor;
}

void for_batch_parts(LibraryAttempt& attempt, const View& x, const View& y, int64_t max_items,
                     const std::function<void(const View& x, const View& y)>& body) {
  const int64_t batch = x.shape[0];
  const int64_t limit = std::min({max_items, addressable_items(x), addressable_items(y)});
  const int64_t parts = (batch + limit - 1) / limit;
  const int64_t step = (batch + parts - 1) / parts;
  if (parts > 1) attempt.substitute(text("{} calls over the batch", parts));
  for (int64_t begin = 0; begin < batch; begin += step) {
    const int64_t size = std::min(step, batch - begin);
    body(narrowed(x, 0, begin, size), narrowed(y, 0, begin, size));
  }
}

}  // namespace firstdiff::cuda
