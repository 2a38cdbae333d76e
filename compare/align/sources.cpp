#include "compare/align/sources.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "compare/align/array_pieces.h"
#include "compare/align/calls.h"
#include "compare/align/held_values.h"
#include "kernels/core/math.h"

namespace firstdiff::align {
namespace {

struct Tally {
  int64_t differing = 0;
  double largest_gap = 0;
  double largest_value = 0;

  void add(double a, DType a_dtype, double b, DType b_dtype) {
    if (is_finite(a) && !are_both_masks(a, b))
      largest_value = std::max(largest_value, magnitude(a));
    if (a == b || (is_nan(a) && is_nan(b)) || are_both_masks(a, b) ||
        (a_dtype != b_dtype && are_roundings(a, a_dtype, b, b_dtype)))
      return;
    ++differing;
    largest_gap = std::max(largest_gap, is_nan(a - b) ? kInfinity : magnitude(a - b));
  }
};

Tally tally_of(const Array& a, const Array& b) {
  const auto tally_piece = [](const View& x, const View& y) {
    Tally tally;
    for (int64_t i = 0, count = x.count(); i < count; ++i)
      tally.add(x.real(i), x.dtype, y.real(i), y.dtype);
    return tally;
  };
  Tally total;
  for (const auto& [piece, start] : compare_in_pieces(a, b, tally_piece)) {
    total = {total.differing + piece.differing, std::max(total.largest_gap, piece.largest_gap),
             std::max(total.largest_value, piece.largest_value)};
  }
  return total;
}

Sources::Change change_of(const Tally& tally, int64_t count) {
  return {.size = std::min(1.0, tally.largest_gap / tally.largest_value),
          .how = text("{} of its {} elements {}, by up to {:.2g}", tally.differing, count,
                      tally.differing == 1 ? "differs" : "differ", tally.largest_gap)};
}

/// Null if the values were left out.
ArrayPtr source_array(const Run& run, TensorId source) {
  if (ArrayPtr values = run.bundle().values(source)) return values;
  const std::optional<Values> generated = stored_values(run, source);
  return generated ? array_from_values(run.tensor(source).type, generated->numbers) : nullptr;
}

Sources::Change change_between(const Runs& runs, const Both<TensorId>& sources) {
  const auto [a, b] = sources;
  const TensorType& first = runs[kCapture].tensor(a).type;
  const TensorType& second = runs[kReplay].tensor(b).type;
  if (first.shape != second.shape)
    return {.size = 1, .how = sides_text("it", type_text(first), type_text(second))};
  if (have_same_bits(runs, sources)) return {};
  const ArrayPtr x = source_array(runs[kCapture], a);
  const ArrayPtr y = source_array(runs[kReplay], b);
  if (!x || !y) return {.is_known = first == second, .size = 1, .how = "the digests differ"};
  const Tally tally = tally_of(*x, *y);
  if (tally.differing == 0) return {};
  Sources::Change change = change_of(tally, element_count(first.shape));
  if (element_count(first.shape) == 1)
    change.how = sides_text(first.shape.empty() ? "a number" : "it",
                            text("{:.9g}", read_value(*x, 0)), text("{:.9g}", read_value(*y, 0)));
  return change;
}

/// The values with the axes in the order of their memory.
std::optional<Values> in_order_of_memory(const Run& run, TensorId source) {
  std::optional<Held> held = stored_write(run, source);
  if (!held) return std::nullopt;
  const Shape& strides = run.tensor(source).strides;
  std::vector<size_t> axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater{}, [&](size_t axis) { return strides[axis]; });
  const View logical = held->view;
  for (size_t i = 0; i < axes.size(); ++i) {
    held->view.shape.at(i) = logical.shape.at(axes[i]);
    held->view.strides.at(i) = logical.strides.at(axes[i]);
  }
  return values_of(*held);
}

}  // namespace

bool are_roundings(double a, DType a_dtype, double b, DType b_dtype) {
  const Both<FloatFormat> formats{format_of(a_dtype), format_of(b_dtype)};
  const double largest = std::min(formats[0].largest(), formats[1].largest());
  const double gap =
      magnitude(math::clamp(a, -largest, largest) - math::clamp(b, -largest, largest));
  return gap <= std::max(formats[0].spacing(a), formats[1].spacing(a)) || (is_nan(a) && is_nan(b));
}

Sources::Sources(const Runs& runs) : runs_(runs) {
  for (const size_t side : kSides) {
    for (const Source& source : runs[side].graph().sources) {
      if (!source.recipe)
        by_name_[side].emplace(runs[side].tensor(source.tensor).name, source.tensor);
    }
  }
}

const Sources::Change& Sources::change(const Both<TensorId>& sources) {
  const auto found = changes_.find(sources);
  if (found != changes_.end()) return found->second;
  return changes_[sources] = change_between(runs_, sources);
}

Cause Sources::cause(const Both<TensorId>& sources) const {
  const Source& source = *runs_[kCapture].source(sources[kCapture]);
  const Tensor& tensor = runs_[kCapture].tensor(source.tensor);
  if (source.recipe) return Cause::kModule;
  if (source.kind == SourceKind::kWeight) return Cause::kWeights;
  if (tensor.name.ends_with(":drawn")) return Cause::kRandom;
  return tensor.type.shape.empty() && is_float(tensor.type.dtype) ? Cause::kModule : Cause::kInputs;
}

SourceDifference Sources::described(const Both<TensorId>& sources) {
  return {cause(sources), runs_[kCapture].tensor(sources[kCapture]).name, change(sources).how};
}

TensorId Sources::namesake(size_t side, TensorId source) const {
  const auto found = by_name_[1 - side].find(runs_[side].tensor(source).name);
  return found == by_name_[1 - side].end() ? kNoTensor : found->second;
}

bool Sources::differ_in_any_layout(const Both<TensorId>& sources) {
  const Change& logical = change(sources);
  const Tensor& a = runs_[kCapture].tensor(sources[kCapture]);
  const Tensor& b = runs_[kReplay].tensor(sources[kReplay]);
  if (logical.size == 0 || have_one_layout(a, b)) return logical.size > 0 && logical.is_known;
  const auto [found, is_new] = differ_in_memory_.try_emplace(sources);
  if (is_new) found->second = differ_in_memory(sources);
  return found->second;
}

bool Sources::is_other_weight(const Both<TensorId>& writes) {
  return runs_[kCapture].source(writes[kCapture]) != nullptr && cause(writes) == Cause::kWeights &&
         namesake(kCapture, writes[kCapture]) == writes[kReplay] && differ_in_any_layout(writes) &&
         change(writes).size > kSlightChange;
}

bool Sources::differ_in_memory(const Both<TensorId>& sources) {
  const Tensor& a = runs_[kCapture].tensor(sources[kCapture]);
  const Tensor& b = runs_[kReplay].tensor(sources[kReplay]);
  const std::optional<Values> x = in_order_of_memory(runs_[kCapture], sources[kCapture]);
  const std::optional<Values> y = in_order_of_memory(runs_[kReplay], sources[kReplay]);
  if (!x || !y) return false;
  if (x->count != y->count) return true;
  Tally tally;
  for (int64_t i = 0; i < x->count; ++i)
    tally.add(x->numbers[i], a.type.dtype, y->numbers[i], b.type.dtype);
  if (tally.differing > 0 && a.type.shape != b.type.shape)
    changes_[sources] = change_of(tally, x->count);
  return tally.differing > 0;
}

}  // namespace firstdiff::align
