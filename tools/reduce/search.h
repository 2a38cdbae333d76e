// Looking for the smallest case that still shows a fault. Every step is checked by a run.
#pragma once

#include <functional>
#include <map>

#include "tools/reduce/case.h"
#include "tools/reduce/reduction.h"

namespace firstdiff {

/// Runs a case in a new process.
using CaseRunner = std::function<CaseResult(const Case&)>;

/// Whether two findings are the same kind of failure: the same verdict in the same output, with
/// values that are equally finite or not. A `wrong` first finding may later turn out `unstable`.
bool is_same_fault(const Finding& first, const Finding& other);

class CaseSearch {
 public:
  CaseSearch(Finding fault, CaseRunner run) : fault_(std::move(fault)), run_(std::move(run)) {}

  /// Whether the layer fails by itself. If so, it becomes the smallest case.
  bool try_alone(int64_t layer);

  /// Whether the layer fails after all earlier ones. If so, the smallest case keeps a set of those
  /// layers from which none can be left out.
  bool try_with_earlier(int64_t layer);

  /// Once a try has succeeded, this replaces values by recipes and shrinks a lone layer.
  void simplify();

  [[nodiscard]] const Case& smallest() const { return case_; }

  /// Whether the fault went away when some operand of the smallest case got other values.
  [[nodiscard]] bool needs_its_values() const;

  /// One for each dimension of the smallest case's layer.
  [[nodiscard]] std::vector<Threshold> thresholds() const;

  /// What a case of this search tries, for the progress bar: "rows 1, inner size 4096".
  [[nodiscard]] std::string describe(const Case& tried) const;

 private:
  enum class Result { kFault, kRight, kOther };

  [[nodiscard]] Result result_of(const CaseResult& case_result) const;
  [[nodiscard]] bool holds_for_other_seeds(const Case& tried, Result result) const;
  Result take_if_faulty(Case candidate);
  std::vector<int64_t> needed_among(const std::vector<int64_t>& given, bool is_untried,
                                    const std::vector<int64_t>& candidates);
  bool try_values(const Case& candidate);
  bool replace_values();
  [[nodiscard]] int64_t count_of(size_t dimension) const;
  [[nodiscard]] Case with_count(size_t dimension, int64_t count) const;
  Result try_count(size_t dimension, int64_t count);
  void seek_least_count(size_t dimension);
  void shrink();
  [[nodiscard]] std::optional<int64_t> right_count(size_t dimension) const;
  [[nodiscard]] bool thresholds_hold_for_other_seeds() const;

  Finding fault_;
  CaseRunner run_;
  Case case_;
  std::vector<ShrinkRange> shrink_ranges_;
  std::vector<Replacement> proposals_;
  bool values_matter_ = false;  ///< Some seeds show the fault, and others do not.
  /// For each dimension, the smaller counts that were tried since another dimension or a value
  /// changed.
  std::vector<std::map<int64_t, Result>> tried_;
};

}  // namespace firstdiff
