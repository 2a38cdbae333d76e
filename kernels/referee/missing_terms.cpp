#include "kernels/referee/missing_terms.h"

#include <algorithm>
#include <numeric>

#include "formats/text.h"
#include "kernels/reference/math.h"

namespace firstdiff {
namespace {

class TermSearch {
 public:
  explicit TermSearch(const std::vector<FailedSum>& sums) : sums_(sums) {
    for (const FailedSum& sum : sums) {
      std::vector<double>& partial = partials_.emplace_back(sum.terms.size() + 1);
      std::partial_sum(sum.terms.begin(), sum.terms.end(), partial.begin() + 1);
    }
  }

  [[nodiscard]] double misfit_of_range(int64_t first, int64_t end) const {
    return misfit([&](size_t i) { return partials_[i][end] - partials_[i][first]; });
  }

  [[nodiscard]] double misfit_of_every(int64_t first, int64_t step) const {
    return misfit([&](size_t i) {
      double total = 0;
      for (int64_t k = first; k < std::ssize(sums_[i].terms); k += step) total += sums_[i].terms[k];
      return total;
    });
  }

 private:
  /// The squared error that is left with the omission, or infinity if that does not explain it.
  /// Each sum must fit within its allowance, and all of them far better than they do as they are:
  /// among thousands of candidates, some pass a wide allowance by chance.
  template <class Omitted>
  [[nodiscard]] double misfit(const Omitted& omitted) const {
    double before = 0;
    double after = 0;
    for (size_t i = 0; i < sums_.size(); ++i) {
      const JudgedElement& element = sums_[i].element;
      const double error = element.value - element.reference;
      const double rest = error + omitted(i);
      if (!(magnitude(rest) <= 2 * element.allowed)) return kInfinity;
      before += error * error;
      after += rest * rest;
    }
    return after * 16 <= before ? after : kInfinity;
  }

  const std::vector<FailedSum>& sums_;
  std::vector<std::vector<double>> partials_;
};

}  // namespace

std::string missing_terms(const std::vector<FailedSum>& sums, int64_t taps) {
  if (sums.size() < 8 || sums.front().terms.empty()) return "";
  const TermSearch search(sums);
  const int64_t count = std::ssize(sums.front().terms);
  // The best fit, and among equal ones the first: with equal terms, many omissions look alike.
  std::string best;
  double least = kInfinity;
  const auto consider = [&](double misfit, const auto& describe) {
    if (misfit >= least) return;
    least = misfit;
    best = describe();
  };
  for (int64_t channel = 0; taps > 1 && taps < count && channel < count / taps; ++channel) {
    consider(search.misfit_of_range(channel * taps, (channel + 1) * taps),
             [&] { return text("input channel {}", channel); });
  }
  for (int64_t tap = 0; taps > 1 && tap < taps; ++tap) {
    consider(search.misfit_of_every(tap, taps),
             [&] { return text("tap {} of the kernel's {}", tap, taps); });
  }
  for (int64_t length = 1; length < count; ++length) {
    consider(search.misfit_of_range(count - length, count),
             [&] { return text("the last {} of its {} terms", length, count); });
  }
  for (int64_t length = 1; length < count; length *= 2) {
    for (int64_t first = 0; first + length <= count; first += length) {
      consider(search.misfit_of_range(first, first + length),
               [&] { return text("{} of its {} terms, from number {} on", length, count, first); });
    }
  }
  return best.empty()
             ? ""
             : text("The {} examined are what the sum gives without {}.", sums.size(), best);
}

}  // namespace firstdiff
