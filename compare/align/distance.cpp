#include "compare/align/distance.h"

#include <algorithm>
#include <cmath>

#include "formats/core/element.h"
#include "formats/core/sample.h"

namespace firstdiff::align {
namespace {

constexpr double kMildestMask = -9e3;  // Old models use -10,000, which bfloat16 rounds up.
constexpr double kSureMask = -1e30;

double size_without_masks(const std::vector<double>& numbers) {
  double squares = 0;
  int64_t count = 0;
  for (const double x : numbers) {
    if (x <= kMildestMask || x >= -kSureMask || is_nan(x)) continue;
    squares += x * x;
    ++count;
  }
  return count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count));
}

double ratio_of(double x, double y, double size) {
  if (x == y || (is_nan(x) && is_nan(y)) || are_both_masks(x, y)) return 0;
  if (!is_finite(x) || !is_finite(y)) return 1;
  const double scale = std::max({magnitude(x), magnitude(y), size});
  return magnitude(x / scale - y / scale);
}

/// Visits each position at which both have a value, and returns their number.
template <class Visit>
int64_t for_each_pair(const Values& a, const Values& b, const Visit& visit) {
  const bool sampled = a.is_sample() || b.is_sample();
  const int64_t count = sampled ? kSampleSize : a.count;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = sampled ? sample_position(i, a.count) : i;
    visit(position, a.numbers[a.is_sample() ? i : position],
          b.numbers[b.is_sample() ? i : position]);
  }
  return count;
}

}  // namespace

bool are_both_masks(double a, double b) {
  return a <= kMildestMask && b <= kMildestMask && std::min(a, b) <= kSureMask;
}

Distance distance_between(const Values& a, const Values& b) {
  const double size = std::max(size_without_masks(a.numbers), size_without_masks(b.numbers));
  Distance distance;
  double squares = 0;
  const int64_t count = for_each_pair(a, b, [&](int64_t position, double x, double y) {
    const double ratio = ratio_of(x, y, size);
    squares += ratio * ratio;
    if (ratio > distance.largest) distance = {0, ratio, position, x, y};
  });
  distance.typical = count == 0 ? 0 : std::sqrt(squares / static_cast<double>(count));
  return distance;
}

TensorDifference difference_between(const Values& a, const Values& b) {
  TensorDifference difference{.sampled = a.is_sample() || b.is_sample()};
  std::array<double, 3> squares{};
  for_each_pair(a, b, [&](int64_t /*position*/, double x, double y) {
    if (x != y && !(is_nan(x) && is_nan(y))) ++difference.differing;
    if (are_both_masks(x, y)) return;
    if (is_finite(x) && is_finite(y)) {
      squares = {squares[0] + x * x, squares[1] + y * y, squares[2] + (x - y) * (x - y)};
      difference.largest = std::max(difference.largest, magnitude(x - y));
    } else if (is_finite(x) || is_finite(y)) {
      ++(is_finite(y) ? difference.nonfinite_in_capture : difference.nonfinite_in_replay);
    }
  });
  if (squares[2] > 0)
    difference.relative = std::sqrt(squares[2] / std::max(squares[0], squares[1]));
  return difference;
}

}  // namespace firstdiff::align
