#include "kernels/referee/evidence/survey.h"

#include <algorithm>

#include "kernels/reference/ruling.h"

namespace firstdiff {
namespace {

constexpr size_t kListedFailures = 8;
constexpr int64_t kSpreadFailures = 24;
constexpr int64_t kLongestSurveyedAxis = int64_t{1} << 24;

class Surveyor {
 public:
  Surveyor(const TensorType& type, int64_t failing)
      : survey_{.type = type},
        index_(type.shape.size()),
        spread_step_(std::max<int64_t>(failing / kSpreadFailures, 1)) {
    for (const int64_t size : type.shape)
      survey_.hit.emplace_back(size > kLongestSurveyedAxis ? 0 : size);
    if (type.shape.size() > 2) survey_.channel_values.resize(survey_.hit[1].size());
    survey_.constant_per_channel = !survey_.channel_values.empty();
  }

  void add(int64_t position, uint64_t bits) {
    move_to(position);
    if (survey_.first.size() < kListedFailures) survey_.first.push_back(position);
    for (size_t axis = 0; axis < index_.size(); ++axis) {
      if (!survey_.hit[axis].empty()) survey_.hit[axis][index_[axis]] = true;
    }
    const double value = decode(survey_.type.dtype, bits);
    if (is_marker(survey_.type.dtype, bits)) {
      ++survey_.unwritten;
    } else if (!is_finite(value)) {
      ++(is_nan(value) ? survey_.nans : survey_.infinities);
    } else {
      add_finite(position, value);
    }
    ++survey_.failing;
  }

  Survey finish() { return std::move(survey_); }

 private:
  /// Divides only where a coordinate carries.
  void move_to(int64_t position) {
    int64_t carry = position - std::max<int64_t>(survey_.last, 0);
    for (size_t axis = index_.size(); axis-- > 0 && carry > 0;) {
      const int64_t size = survey_.type.shape[axis];
      index_[axis] += carry;
      if (index_[axis] < size) break;
      carry = index_[axis] / size;
      index_[axis] %= size;
    }
    survey_.last = position;
  }

  void add_finite(int64_t position, double value) {
    if (value == 0) ++survey_.zeros;
    if (survey_.failing >= next_spread_) {
      survey_.spread.push_back(position);
      next_spread_ = survey_.failing + spread_step_;
    }
    if (!survey_.constant_per_channel) return;
    std::optional<double>& known = survey_.channel_values[index_[1]];
    survey_.constant_per_channel = known.value_or(value) == value;
    known = value;
  }

  Survey survey_;
  Shape index_;
  int64_t spread_step_;
  int64_t next_spread_ = 0;
};

}  // namespace

Survey survey_failures(Memory& memory, const uint32_t* failures, int64_t failing,
                       const Array& output) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  const DType dtype = output.type().dtype;
  const int64_t count = element_count(output.type().shape);
  Surveyor surveyor(output.type(), failing);
  std::vector<uint32_t> words;
  std::vector<std::byte> values;
  for (int64_t start = 0; start < count; start += kPiece) {
    const int64_t size = std::min(kPiece, count - start);
    words.resize(static_cast<size_t>(math::divide_up(size, 32)));
    memory.download(std::as_writable_bytes(std::span(words)), failures + start / 32);
    if (std::all_of(words.begin(), words.end(), [](uint32_t word) { return word == 0; })) continue;
    values.resize(static_cast<size_t>(size * size_of(dtype)));
    output.read(start * size_of(dtype), values);
    for (int64_t i = 0; i < size; ++i) {
      if ((words[i / 32] >> (i % 32) & 1U) != 0)
        surveyor.add(start + i, load_bits(values.data(), dtype, i));
    }
  }
  return surveyor.finish();
}

}  // namespace firstdiff
