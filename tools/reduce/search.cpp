#include "tools/reduce/search.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/text.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

/// Many faults lie in the last, partial tile, and so come back only at sizes with the same
/// remainder. These are the sizes below `count` that are powers of two, or keep its low bits.
std::set<int64_t> likely_counts(int64_t count) {
  std::set<int64_t> counts;
  for (int64_t power = 1; power < count; power *= 2)
    counts.insert({power, count % power, count % power + power});
  counts.erase(0);
  counts.erase(count);
  return counts;
}

/// How many more sets of generated values must give the same result.
constexpr uint64_t kOtherSeeds = 3;

Case with_other_seeds(Case tried, uint64_t round) {
  for (Replacement& replacement : tried.replacements) replacement.recipe.seed += round << 32U;
  return tried;
}

std::vector<int64_t> sorted_union(std::vector<int64_t> a, const std::vector<int64_t>& b) {
  a.insert(a.end(), b.begin(), b.end());
  std::ranges::sort(a);
  return a;
}

}  // namespace

bool is_same_fault(const Finding& first, const Finding& other) {
  if (other.verdict == Verdict::kUnstable)
    return first.verdict == Verdict::kUnstable || first.verdict == Verdict::kWrong;
  if (first.verdict != other.verdict) return false;
  if (first.first_failures.empty() || other.first_failures.empty())
    return first.first_failures.empty() == other.first_failures.empty();
  const auto has = [](const Finding& finding, bool finite) {
    return std::ranges::any_of(finding.first_failures, [&](const JudgedElement& bad) {
      return is_finite(bad.value) == finite;
    });
  };
  return first.first_failures[0].place.output == other.first_failures[0].place.output &&
         has(first, is_finite(other.first_failures[0].value));
}

CaseSearch::Result CaseSearch::result_of(const CaseResult& case_result) const {
  const Finding& finding = case_result.record.finding;
  if (is_same_fault(fault_, finding)) return Result::kFault;
  return finding.verdict == Verdict::kRounding ? Result::kRight : Result::kOther;
}

bool CaseSearch::holds_for_other_seeds(const Case& tried, Result result) const {
  for (uint64_t round = 1; round <= kOtherSeeds; ++round) {
    if (result_of(run_(with_other_seeds(tried, round))) != result) return false;
  }
  return true;
}

CaseSearch::Result CaseSearch::take_if_faulty(Case candidate) {
  CaseResult case_result = run_(candidate);
  if (const Result result = result_of(case_result); result != Result::kFault) return result;
  if (candidate.spans.empty() && candidate.replacements.empty()) {
    shrink_ranges_ = std::move(case_result.shrink_ranges);
    proposals_ = std::move(case_result.replacements);
  }
  case_ = std::move(candidate);
  case_.layers = std::move(case_result.layers);
  return Result::kFault;
}

bool CaseSearch::try_alone(int64_t layer) {
  return take_if_faulty({.layers = {layer}, .separate = true}) == Result::kFault ||
         take_if_faulty({.layers = {layer}}) == Result::kFault;
}

/// Halves the candidates, and prefers the later ones (Junker's QuickXplain).
std::vector<int64_t> CaseSearch::needed_among(const std::vector<int64_t>& given, bool is_untried,
                                              const std::vector<int64_t>& candidates) {
  if (is_untried && take_if_faulty({.layers = given}) == Result::kFault) return {};
  if (candidates.size() == 1) return candidates;
  const auto middle = candidates.begin() + std::ssize(candidates) / 2;
  const std::vector<int64_t> earlier(candidates.begin(), middle);
  const std::vector<int64_t> later(middle, candidates.end());
  const std::vector<int64_t> of_earlier = needed_among(sorted_union(given, later), true, earlier);
  return sorted_union(of_earlier,
                      needed_among(sorted_union(given, of_earlier), !of_earlier.empty(), later));
}

bool CaseSearch::try_with_earlier(int64_t layer) {
  std::vector<int64_t> earlier(static_cast<size_t>(layer));
  std::iota(earlier.begin(), earlier.end(), 0);
  if (earlier.empty() || take_if_faulty({sorted_union(earlier, {layer})}) != Result::kFault)
    return false;
  const std::vector<int64_t> needed = sorted_union(needed_among({layer}, false, earlier), {layer});
  // If this fails by chance, the case is still the last one that showed the fault.
  if (needed != case_.layers) take_if_faulty({needed});
  return true;
}

bool CaseSearch::try_values(const Case& candidate) {
  if (values_matter_ && !holds_for_other_seeds(candidate, Result::kFault)) return false;
  return take_if_faulty(candidate) == Result::kFault;
}

bool CaseSearch::replace_values() {
  const size_t before = case_.replacements.size();
  Case all = case_;
  all.replacements = proposals_;
  if (before < proposals_.size() && !try_values(all) && before + 1 < proposals_.size()) {
    for (const Replacement& proposal : proposals_) {
      Case candidate = case_;
      std::vector<Replacement>& made = candidate.replacements;
      if (std::ranges::find(made, proposal) != made.end()) continue;
      made.push_back(proposal);
      try_values(candidate);
    }
  }
  return case_.replacements.size() > before;
}

int64_t CaseSearch::count_of(size_t dimension) const {
  return case_.spans.empty() ? shrink_ranges_[dimension].count : case_.spans[dimension].count;
}

Case CaseSearch::with_count(size_t dimension, int64_t count) const {
  const ShrinkRange& range = shrink_ranges_[dimension];
  Case candidate = case_;
  if (candidate.spans.empty()) {
    for (const ShrinkRange& whole : shrink_ranges_) candidate.spans.push_back({0, whole.count});
  }
  // The span is centred on the failing element, in case the values there matter.
  candidate.spans[dimension] = {
      std::clamp<int64_t>(range.focus - count / 2, 0, range.count - count), count};
  return candidate;
}

CaseSearch::Result CaseSearch::try_count(size_t dimension, int64_t count) {
  if (tried_[dimension].contains(count)) return tried_[dimension][count];
  const Result result = take_if_faulty(with_count(dimension, count));
  for (size_t other = 0; other < tried_.size(); ++other) {
    if (result == Result::kFault && other != dimension) tried_[other].clear();
  }
  return tried_[dimension][count] = result;
}

void CaseSearch::seek_least_count(size_t dimension) {
  int64_t faulty = count_of(dimension);
  int64_t below = 0;
  for (const int64_t count : likely_counts(faulty)) {
    if (try_count(dimension, count) == Result::kFault) {
      faulty = count;
      break;
    }
    below = count;
  }
  while (faulty - below > 1) {
    const int64_t middle = (below + faulty) / 2;
    (try_count(dimension, middle) == Result::kFault ? faulty : below) = middle;
  }
}

void CaseSearch::shrink() {
  tried_.assign(shrink_ranges_.size(), {});
  // Most dimensions do not matter. Once those are gone, the search of the others is cheap.
  for (size_t dimension = 0; dimension < shrink_ranges_.size(); ++dimension) {
    if (count_of(dimension) > 1) try_count(dimension, 1);
  }
  for (size_t dimension = 0; dimension < shrink_ranges_.size(); ++dimension)
    seek_least_count(dimension);
  if (!case_.spans.empty() && replace_values()) tried_.assign(shrink_ranges_.size(), {});
  // A threshold must hold for the final case, and not just for the one in which it was found.
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t dimension = 0; dimension < shrink_ranges_.size(); ++dimension) {
      const int64_t count = count_of(dimension);
      if (count == 1 || try_count(dimension, count - 1) != Result::kFault) continue;
      seek_least_count(dimension);
      changed = true;
    }
  }
}

std::optional<int64_t> CaseSearch::right_count(size_t dimension) const {
  std::optional<int64_t> largest;
  for (const auto& [count, result] : tried_[dimension]) {
    if (count < count_of(dimension) && result == Result::kRight) largest = count;
  }
  return largest;
}

bool CaseSearch::thresholds_hold_for_other_seeds() const {
  bool any = false;
  for (size_t dimension = 0; dimension < tried_.size(); ++dimension) {
    const std::optional<int64_t> right = right_count(dimension);
    if (!right) continue;
    if (!std::exchange(any, true) && !holds_for_other_seeds(case_, Result::kFault)) return false;
    if (!holds_for_other_seeds(with_count(dimension, *right), Result::kRight)) return false;
  }
  return true;
}

void CaseSearch::simplify() {
  const Case isolated = case_;
  replace_values();  // This comes first, since a case made of recipes reads nothing from disk.
  shrink();
  if (case_.replacements.empty() || thresholds_hold_for_other_seeds()) return;
  // A recipe gives other values at each size, and a larger tensor is likelier to have one that
  // provokes the fault. That is no threshold, so the bundle's own values are shrunk instead.
  case_ = isolated;
  values_matter_ = true;
  shrink();
}

std::string CaseSearch::describe(const Case& tried) const {
  if (tried.layers.size() > 1)
    return "the layer with " + count_text(std::ssize(tried.layers) - 1, "earlier one");
  std::vector<std::string> sizes;
  for (size_t dimension = 0; dimension < tried.spans.size(); ++dimension) {
    const ShrinkRange& range = shrink_ranges_.at(dimension);
    if (const int64_t count = tried.spans[dimension].count; count != range.count)
      sizes.push_back(text("{} {}", range.name, range.size_at(count)));
  }
  if (!sizes.empty()) return join(sizes, ", ");
  return tried.replacements.empty() ? "the layer alone" : "generated values";
}

bool CaseSearch::needs_its_values() const { return case_.replacements.size() < proposals_.size(); }

std::vector<Threshold> CaseSearch::thresholds() const {
  std::vector<Threshold> thresholds;
  for (size_t dimension = 0; dimension < tried_.size(); ++dimension) {
    const ShrinkRange& range = shrink_ranges_[dimension];
    Threshold& threshold = thresholds.emplace_back(
        Threshold{range.name, range.size, range.size_at(count_of(dimension))});
    if (const std::optional<int64_t> right = right_count(dimension))
      threshold.right_at = range.size_at(*right);
  }
  return thresholds;
}

}  // namespace firstdiff
