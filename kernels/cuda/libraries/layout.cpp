#include "kernels/cuda/libraries/layout.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace firstdiff::cuda {
namespace {

/// The axis that is `place` steps from the fastest one.
int axis_at(int place, int rank, Layout layout) {
  if (layout == Layout::kRowMajor || place == rank - 1) return rank - 1 - place;
  return place == 0 ? 1 : rank - place;
}

}  // namespace

View packed(View view, Layout layout) {
  int64_t stride = 1;
  for (int place = 0; place < view.rank; ++place) {
    const int axis = axis_at(place, view.rank, layout);
    view.strides[axis] = stride;
    stride *= std::max<int64_t>(view.shape[axis], 1);
  }
  return view;
}

bool is_packed(const View& view, Layout layout) { return is_same_view(view, packed(view, layout)); }

Layout nearest_layout(const View& view) {
  if (view.rank < 3 || view.shape[1] == 1) return Layout::kRowMajor;
  bool has_extent = false;
  for (int axis = 2; axis < view.rank; ++axis) {
    if (view.shape[axis] == 1) continue;
    if (view.strides[axis] <= view.strides[1]) return Layout::kRowMajor;
    has_extent = true;
  }
  return has_extent ? Layout::kChannelsLast : Layout::kRowMajor;
}

View with_plain_unit_strides(View view, Layout layout) {
  int64_t end = 1;
  for (int place = 0; place < view.rank; ++place) {
    const int axis = axis_at(place, view.rank, layout);
    if (view.shape[axis] == 1) view.strides[axis] = std::min(end, kIntLimit);
    end = std::max(end, view.strides[axis] * view.shape[axis]);
  }
  return view;
}

bool is_unaliased(const View& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1) axes.emplace_back(view.strides[axis], view.shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t end = 1;
  for (const auto& [stride, size] : axes) {
    if (stride < end) return false;
    end += stride * (size - 1);
  }
  return true;
}

bool is_same_view(const View& a, const View& b) {
  if (a.data != b.data || a.dtype != b.dtype || a.rank != b.rank) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

uint32_t alignment_of(const void* data) {
  return uint32_t{1} << __builtin_ctzll(reinterpret_cast<uintptr_t>(data) | 256U);
}

View narrowed(View view, int axis, int64_t begin, int64_t size) {
  view.data = static_cast<std::byte*>(view.data) + begin * view.strides[axis] * size_of(view.dtype);
  view.shape[axis] = size;
  return view;
}

std::optional<View> merged(const View& view, int first, int end) {
  if (first == end) return with_unit_axis(view, first);
  int64_t size = 1;
  int64_t stride = 1;
  for (int axis = end - 1; axis >= first; --axis) {
    if (view.shape[axis] == 1) continue;
    if (size == 1) stride = view.strides[axis];
    if (view.strides[axis] != stride * size) return std::nullopt;
    size *= view.shape[axis];
  }
  View result = view;
  result.shape[first] = size;
  result.strides[first] = stride;
  result.rank = first + 1;
  for (int axis = end; axis < view.rank; ++axis, ++result.rank) {
    result.shape[result.rank] = view.shape[axis];
    result.strides[result.rank] = view.strides[axis];
  }
  return result;
}

}  // namespace firstdiff::cuda
