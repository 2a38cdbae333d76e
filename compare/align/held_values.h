// The values of writes in memory, and of the views that look at them.
#pragma once

#include <functional>
#include <memory>

#include "compare/align/distance.h"
#include "compare/align/run.h"
#include "kernels/core/view.h"

namespace firstdiff::align {

/// A view with the memory that it points into. Its floats are float64.
struct Held {
  std::shared_ptr<std::vector<std::byte>> memory;
  View view;
};

/// No larger tensor is held. It is compared by a sample instead.
constexpr int64_t kMostHeldElements = int64_t{1} << 28;

inline DType held_dtype(DType dtype) { return is_float(dtype) ? DType::kFloat64 : dtype; }

/// Contiguous zeros.
Held new_held(const TensorType& type);

/// Empty unless the bundle has all values of the write.
std::optional<Held> stored_write(const Run& run, TensorId write);

/// Puts a view together from the contiguous values of its writes. Empty if one is not to be had.
std::optional<Held> assemble(const Run& run, TensorId view,
                             const std::function<std::optional<Held>(TensorId)>& values_of_write);

Values values_of(const Held& held);

/// All that the bundle has of a view: its values, a sample, or nothing.
std::optional<Values> stored_values(const Run& run, TensorId view);

/// Those of two views. Empty if a side has none, or if their numbers of elements differ.
std::optional<Both<Values>> comparable_values(const Runs& runs, const Both<TensorId>& views);

}  // namespace firstdiff::align
