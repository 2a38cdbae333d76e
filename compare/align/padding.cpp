#include "compare/align/padding.h"

#include <algorithm>
#include <set>

#include "compare/align/held_values.h"
#include "formats/core/sample.h"

namespace firstdiff::align {
namespace {

constexpr int64_t kMostMasksTried = 64;

/// The axis along which a sequence runs: [batch, length, ...], [batch, heads, length, width], or
/// with both axes in one, [batch * length, ...].
std::optional<size_t> sequence_axis(const Shape& shape, int64_t batch, int64_t length) {
  if (shape.size() < 2) return std::nullopt;
  if (shape[0] == batch && shape.size() == 4 && shape[2] == length) return 2;
  if (shape[0] == batch && shape[1] == length) return 1;
  return shape[0] == batch * length ? std::optional<size_t>(0) : std::nullopt;
}

/// A mask has only zeros and ones, and each sequence changes between them at most once. Zero marks
/// padding, except in PyTorch's own masks of bools, whose longest sequence is all false.
std::optional<PaddingMask> as_mask(const Run& run, TensorId write) {
  const std::optional<Values> values = stored_values(run, write);
  const TensorType& type = run.tensor(write).type;
  if (!values || values->is_sample() || values->count == 0) return std::nullopt;
  PaddingMask mask{type.shape[0], type.shape[1], {}};
  double padding = 0;
  for (int64_t i = 0; i < mask.batch; ++i) {
    const auto row = std::span(values->numbers).subspan(i * mask.length, mask.length);
    const auto ones = std::ranges::count(row, 1.0);
    if (ones + std::ranges::count(row, 0.0) != mask.length ||
        !(std::ranges::is_sorted(row) || std::ranges::is_sorted(row, std::greater{})))
      return std::nullopt;
    if (ones == 0 && type.dtype != DType::kBool) return std::nullopt;
    if (ones == 0) padding = 1;
  }
  for (const double value : values->numbers) mask.is_padding.push_back(value == padding);
  return mask;
}

}  // namespace

void PaddingMask::blank(const Shape& shape, Values& values) const {
  const size_t axis = sequence_axis(shape, batch, length).value();
  const Shape steps = contiguous_strides(shape);
  for (int64_t i = 0; i < std::ssize(values.numbers); ++i) {
    const int64_t position = values.is_sample() ? sample_position(i, values.count) : i;
    const int64_t outer = position / steps[0];
    if (is_padding[axis == 0 ? outer : outer * length + position / steps[axis] % length])
      values.numbers[i] = 0;
  }
}

// A mask is an input, or grows from one as `generate` adds tokens. Token types look like a mask,
// but an embedding takes them as its indices.
Padding::Padding(const Run& run) : run_(run) {
  std::set<TensorId> masks;
  std::set<TensorId> seen;
  const auto has_form = [&](TensorId write) {
    return !is_float(run.tensor(write).type.dtype) && run.tensor(write).type.shape.size() == 2;
  };
  for (int64_t layer = 0; layer < run.size(); ++layer) {
    const std::string& op = run.layer(layer).op;
    for (const TensorId id : run.operands(layer)) {
      const TensorId write = run.last_write(id);
      if (write == kNoTensor || !has_form(write)) continue;
      if (run.source(write) != nullptr && seen.insert(write).second && op != "gather") {
        masks.insert(write);
        candidates_.push_back({write, layer});
      }
      const TensorId output = run.layer(layer).outputs.front().tensor;
      if (op == "concat" && masks.contains(write) && masks.insert(output).second)
        candidates_.push_back({output, layer});
    }
  }
}

const PaddingMask* Padding::mask_for(TensorId view) {
  const TensorId write = run_.last_write(view);
  if (write == kNoTensor) return nullptr;
  const auto end =
      std::ranges::upper_bound(candidates_, run_.writer(write), {}, &Candidate::first_layer);
  const int64_t count = end - candidates_.begin();
  for (int64_t i = count - 1; i >= std::max<int64_t>(0, count - kMostMasksTried); --i) {
    Candidate& candidate = candidates_[i];
    const Shape& form = run_.tensor(candidate.write).type.shape;
    if (!sequence_axis(run_.tensor(view).type.shape, form[0], form[1])) continue;
    if (!std::exchange(candidate.is_read, true)) candidate.mask = as_mask(run_, candidate.write);
    if (!candidate.mask) continue;
    return std::ranges::count(candidate.mask->is_padding, true) > 0 ? &*candidate.mask : nullptr;
  }
  return nullptr;
}

}  // namespace firstdiff::align
