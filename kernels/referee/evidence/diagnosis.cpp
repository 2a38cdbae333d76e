#include "kernels/referee/evidence/diagnosis.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

struct AxisWords {
  std::string one;
  std::string several;
};

/// Tensors of rank 4 and 5 are taken to be images. In others, fewer axes have a known meaning.
AxisWords axis_words(size_t axis, size_t rank) {
  if (rank > 2 && axis == 0) return {"batch item", "batch items"};
  if (rank > 3 && axis == 1) return {"channel", "channels"};
  if (rank > 1 && axis == rank - 2) return {"row", "rows"};
  if (rank > 1 && axis == rank - 1) return {"column", "columns"};
  return {text("axis {} position", axis), text("axis {} positions", axis)};
}

/// The positions that are set, as in "3, 11 to 15"; empty if that would be a long list.
std::string runs_text(const std::vector<bool>& hit) {
  std::vector<std::string> runs;
  for (auto first = std::ranges::find(hit, true); first != hit.end();) {
    const auto end = std::find(first, hit.end(), false);
    const int64_t from = first - hit.begin();
    runs.push_back(end - first == 1 ? text("{}", from)
                                    : text("{} to {}", from, end - hit.begin() - 1));
    if (runs.size() > 4) return "";
    first = std::find(end, hit.end(), true);
  }
  return join(runs, ", ");
}

std::string where(const FailureSummary& summary) {
  const Shape& shape = summary.type.shape;
  const int64_t count = element_count(shape);
  const std::string share = share_text(summary.failing, count);
  if (summary.failing == 1 || summary.failing == count) return share + ".";
  std::vector<std::string> places;
  int64_t box = count;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto hits = std::ranges::count(summary.hit[axis], true);
    const std::string runs = runs_text(summary.hit[axis]);
    // A few elements of a damaged axis are right by chance.
    if (hits >= shape[axis] - shape[axis] / 20 || runs.empty()) continue;
    const AxisWords words = axis_words(axis, shape.size());
    places.push_back(text("{} {}", hits == 1 ? words.one : words.several, runs));
    box = box / shape[axis] * hits;
  }
  const auto fills = [&](int64_t size) { return summary.failing >= size - size / 20; };
  const std::string named = join(places, "; ");
  if (!places.empty() && fills(box)) {
    return text("{}: {} of {}.", share, summary.failing == box ? "all" : "nearly all", named);
  }
  const int64_t tail = count - summary.first.front();
  if (summary.first.front() > count / 20 && fills(tail))
    return text("{}: the last {}.", share, tail);
  return places.empty() ? share + "." : text("{}, within {}.", share, named);
}

std::string nonfinite_kinds(const FailureSummary& summary) {
  std::vector<std::string> kinds;
  const auto add = [&](int64_t count, const char* singular, const char* plural) {
    if (count == 0) return;
    if (count == summary.failing) {
      kinds.push_back(count == 1 ? text("It {}", singular) : text("They all {}", plural));
    } else {
      kinds.push_back(text("{} {}", count, count == 1 ? singular : plural));
    }
  };
  add(summary.unwritten, "was never written", "were never written");
  add(summary.nans, "is NaN", "are NaN");
  add(summary.infinities, "is infinite", "are infinite");
  return kinds.empty() ? "" : join(kinds, ", ") + ".";
}

/// The bit whose flip makes the element right. Any damage has such a bit with a chance of about the
/// allowed error over the error, so the error must be `margin` times the allowed one.
std::optional<int> flipped_bit(DType dtype, const JudgedElement& element, double margin) {
  if (!is_float(dtype) && magnitude(element.reference) >= 0x1p53) return std::nullopt;
  const uint64_t bits = encode(dtype, element.value);
  for (auto bit = static_cast<int>(8 * size_of(dtype)); bit-- > 0;) {
    const double restored = decode(dtype, bits ^ uint64_t{1} << static_cast<unsigned>(bit));
    const bool distinct =
        !(magnitude(element.value - element.reference) < margin * element.allowed);
    if (distinct && magnitude(restored - element.reference) <= element.allowed) return bit;
  }
  return std::nullopt;
}

/// The factor by which all samples are off, if any. The largest reference measures it best.
std::optional<double> common_factor(const std::vector<JudgedElement>& samples) {
  const auto largest =
      std::ranges::max_element(samples, {}, [](const auto& it) { return magnitude(it.reference); });
  const double factor = largest->value / largest->reference;
  const auto fits = [&](const JudgedElement& sample) {
    const double slack = 2 * (1 + magnitude(factor)) * std::max(sample.allowed, largest->allowed);
    return magnitude(sample.value - factor * sample.reference) <=
           std::min(slack, magnitude(sample.value - sample.reference) / 4);
  };
  if (samples.size() < 4 || !std::ranges::all_of(samples, fits)) return std::nullopt;
  return factor;
}

bool equals_bias(const FailureSummary& summary, const std::vector<double>& bias) {
  return std::ranges::equal(bias, summary.channel_values,
                            [](double b, const auto& value) { return value.value_or(b) == b; });
}

std::string finite_pattern(const FailureSummary& summary, const std::vector<JudgedElement>& samples,
                           const std::vector<double>& bias) {
  if (samples.empty()) return "";
  const bool one = summary.finite() == 1;
  const bool only = summary.finite() == summary.failing;
  const std::string subject = one ? (only ? "It" : "The other") : (only ? "They" : "The others");
  if (summary.zeros == summary.finite()) return subject + (one ? " is zero." : " are all zero.");
  if (summary.constant_per_channel && equals_bias(summary, bias)) {
    return subject + (one ? " equals the bias." : " equal the bias: one constant per channel.");
  }
  const auto channels = std::ranges::count_if(summary.channel_values,
                                              [](const auto& value) { return value.has_value(); });
  if (summary.constant_per_channel && summary.finite() >= 4 * channels) {
    return subject + " are one constant per channel.";
  }
  const double margin = samples.size() < 4 ? 2000 : 16;
  const auto bit = flipped_bit(summary.type.dtype, samples.front(), margin);
  if (bit && std::ranges::all_of(samples, [&](const JudgedElement& sample) {
        return flipped_bit(summary.type.dtype, sample, margin) == bit;
      })) {
    return text("Flipping bit {} makes {} right.", *bit,
                one ? "it" : text("the {} examined", samples.size()));
  }
  if (const auto factor = common_factor(samples)) {
    return text("The {} examined are {:.6g} times the right value.", samples.size(), *factor);
  }
  return "";
}

}  // namespace

bool is_scaled(const std::vector<JudgedElement>& samples) {
  // A float32 constant in a float64 formula scales the result too, but that is a loss of precision.
  constexpr double kLeast = 2 * format_of(DType::kFloat32).roundoff();
  const auto differs = [&](const JudgedElement& sample) {
    return magnitude(sample.reference / samples.front().reference - 1) > 0.5;
  };
  return std::ranges::any_of(samples, differs) &&
         magnitude(common_factor(samples).value_or(1) - 1) > kLeast;
}

std::string share_text(int64_t part, int64_t whole) {
  if (part == whole) return whole == 1 ? "The only element" : text("All {} elements", whole);
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (percent < 1 || percent >= 99.5 || part == 1) return text("{} of {} elements", part, whole);
  return text("{:.0f}% of elements ({} of {})", percent, part, whole);
}

std::vector<std::string> diagnose(const FailureSummary& summary,
                                  const std::vector<JudgedElement>& samples,
                                  const std::vector<double>& bias) {
  std::vector<std::string> sentences{where(summary), nonfinite_kinds(summary),
                                     finite_pattern(summary, samples, bias)};
  std::erase(sentences, "");
  return sentences;
}

}  // namespace firstdiff
