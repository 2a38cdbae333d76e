#include "kernels/referee/evidence/failure_summary.h"

#include <algorithm>
#include <utility>

#include "kernels/reference/element_verdict.h"

namespace firstdiff {
namespace {

constexpr size_t kListedFailures = 8;
constexpr int64_t kSpreadFailures = 24;
constexpr int64_t kLongestMappedAxis = int64_t{1} << 24;

class FailureSummarizer {
 public:
  FailureSummarizer(const TensorType& type, int64_t failing)
      : summary_{.type = type},
        index_(type.shape.size()),
        spread_step_(std::max<int64_t>(failing / kSpreadFailures, 1)) {
    for (const int64_t size : type.shape)
      summary_.hit.emplace_back(size > kLongestMappedAxis ? 0 : size);
    if (type.shape.size() > 2) summary_.channel_values.resize(summary_.hit[1].size());
    summary_.constant_per_channel = !summary_.channel_values.empty();
  }

  void add(int64_t position, uint64_t bits) {
    move_to(position);
    if (summary_.first.size() < kListedFailures) summary_.first.push_back(position);
    for (size_t axis = 0; axis < index_.size(); ++axis) {
      if (!summary_.hit[axis].empty()) summary_.hit[axis][index_[axis]] = true;
    }
    const double value = decode(summary_.type.dtype, bits);
    if (is_marker(summary_.type.dtype, bits)) {
      ++summary_.unwritten;
    } else if (!is_finite(value)) {
      ++(is_nan(value) ? summary_.nans : summary_.infinities);
    } else {
      add_finite(position, value);
    }
    ++summary_.failing;
  }

  FailureSummary finish() { return std::move(summary_); }

 private:
  /// Divides only where a coordinate carries.
  void move_to(int64_t position) {
    int64_t carry = position - std::exchange(position_, position);
    for (size_t axis = index_.size(); axis-- > 0 && carry > 0;) {
      const int64_t size = summary_.type.shape[axis];
      index_[axis] += carry;
      if (index_[axis] < size) break;
      carry = index_[axis] / size;
      index_[axis] %= size;
    }
  }

  void add_finite(int64_t position, double value) {
    if (value == 0) ++summary_.zeros;
    if (summary_.failing >= next_spread_) {
      summary_.spread.push_back(position);
      next_spread_ = summary_.failing + spread_step_;
    }
    if (!summary_.constant_per_channel) return;
    std::optional<double>& known = summary_.channel_values[index_[1]];
    summary_.constant_per_channel = known.value_or(value) == value;
    known = value;
  }

  FailureSummary summary_;
  int64_t position_ = 0;
  Shape index_;  ///< The coordinates of `position_`.
  int64_t spread_step_;
  int64_t next_spread_ = 0;
};

}  // namespace

FailureSummary summarize_failures(Memory& memory, const uint32_t* failures, int64_t failing,
                                  const Array& output) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  const DType dtype = output.type().dtype;
  const int64_t count = element_count(output.type().shape);
  FailureSummarizer summarizer(output.type(), failing);
  std::vector<uint32_t> words;
  std::vector<std::byte> values;
  for (int64_t start = 0; start < count; start += kPiece) {
    const int64_t size = std::min(kPiece, count - start);
    words.resize(static_cast<size_t>(math::divide_up(size, 32)));
    memory.download(std::as_writable_bytes(std::span(words)), failures + start / 32);
    if (std::ranges::all_of(words, [](uint32_t word) { return word == 0; })) continue;
    values.resize(static_cast<size_t>(size * size_of(dtype)));
    output.read(start * size_of(dtype), values);
    for (int64_t i = 0; i < size; ++i) {
      if ((words[i / 32] >> (i % 32) & 1U) != 0)
        summarizer.add(start + i, load_bits(values.data(), dtype, i));
    }
  }
  return summarizer.finish();
}

}  // namespace firstdiff
