#include "kernels/referee/explanations/missing_terms.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

struct FailedSum {
  JudgedElement element;
  std::vector<double> terms;  ///< All sums have equally many, ordered by channel if they have any.
};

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

/// `taps` is the size of a convolution's kernel, and 1 for other sums.
std::string omission_in(const std::vector<FailedSum>& sums, int64_t taps) {
  if (sums.size() < 8 || sums.front().terms.empty()) return "";
  const TermSearch search(sums);
  const int64_t count = std::ssize(sums.front().terms);
  // Of equally good fits the first is kept: with equal terms, many omissions look alike.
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

}  // namespace

std::string missing_terms(Evidence& evidence, const std::vector<JudgedElement>& elements) {
  constexpr int64_t kLongestSearchedSum = 1 << 18;
  const Plan& plan = evidence.layer().plan();
  if (plan.kernel->product == nullptr) return "";
  const int64_t depth = plan.kernel->product->size(plan.reference.data()).depth;
  if (depth > kLongestSearchedSum) return "";
  std::vector<FailedSum> sums;
  for (JudgedElement element : elements) {
    Arithmetic logging = plain_arithmetic(evidence.layer().result().dtype);
    element.allowed +=
        logging.result.spacing(element.value) / 2;  // It was rounded at its own size.
    logging.trace.terms =
        sums.emplace_back(FailedSum{element, std::vector<double>(depth)}).terms.data();
    evidence.recomputer().at(element.place, logging);
  }
  return omission_in(sums, plan.terms_per_channel);
}

Objection test_for_missing_terms(Evidence& evidence) {
  return missing_terms(evidence, evidence.sample().distinct).empty() ? "" : "the sums lack terms";
}

}  // namespace firstdiff
