// Which module a difference belongs to, and what in it differs.
#pragma once

#include <unordered_map>

#include "compare/align/likeness.h"
#include "compare/align/pairing.h"
#include "compare/result/report.h"

namespace firstdiff::align {

/// How the two calls of a row differ.
struct Oddity {
  std::vector<ArgumentDifference> arguments;
  std::vector<Both<TensorId>> sources;
  /// Operands that agree with something, but not with each other. A view between the two layers may
  /// be the cause, so these are the capture's layers that made them.
  std::vector<int64_t> crossed_makers;
  bool is_crossed = false;
  bool has_other_mask = false;  ///< An operand that carries no data, such as a mask, is in doubt.

  [[nodiscard]] bool is_own() const { return !arguments.empty() || !sources.empty() || is_crossed; }
};

/// Two tensors that differ by more than rounding. It is a finding only once they leave `scope`,
/// since two forms of one module may differ in any step but the last.
struct Suspicion {
  Both<TensorId> views{};
  Stretch stretch;
  Likeness likeness;
  std::string_view module;
  std::string_view scope;
  std::string remark;
  bool is_drawn = false;  ///< One call has drawn other random numbers.
};

struct Explanation {
  int64_t row = 0;  ///< Where it shows.
  ProgramDifference difference;
  ElementReport element;
  std::vector<SourceDifference> sources;
  bool has_other_number = false;  ///< One op has been given another epsilon, scale or the like.
};

class Blame {
 public:
  Blame(const Runs& runs, const Pairing& pairing, Sources& sources);

  void note(int64_t row, Oddity oddity) { oddities_[row] = std::move(oddity); }

  /// Sets the module and the scope. The result stands for an earlier suspicion within the stretch
  /// if that is in an inner module, or if nothing new has come between.
  Suspicion suspect(Suspicion suspicion, bool only_passes_on);
  void attach(TensorId capture_write, Suspicion suspicion);
  [[nodiscard]] const Suspicion* attached_to(TensorId capture_write) const;
  [[nodiscard]] const Suspicion* earliest_in(const Stretch& stretch) const;

  bool has_other_weights(const Stretch& stretch);
  bool has_other_sources(const Stretch& stretch) { return !other_sources(stretch).empty(); }

  /// `row` serves if no layer has made the tensors.
  Explanation explain(const Suspicion& suspicion, int64_t row);

 private:
  class Enclosure;
  struct Enclosures;

  [[nodiscard]] const Oddity* oddity_of(size_t side, int64_t layer) const;
  [[nodiscard]] bool carries_data(size_t side, int64_t layer) const;
  void enclose(size_t side, int64_t layer, Enclosures& all) const;
  void place(Suspicion& suspicion) const;
  std::vector<Both<TensorId>> unshared_sources(const Stretch& stretch);
  std::vector<Both<TensorId>> other_sources(const Stretch& stretch);
  [[nodiscard]] std::vector<std::string> paired_reasons(const Suspicion& suspicion) const;
  [[nodiscard]] std::vector<std::string> unpaired_reasons(const Suspicion& suspicion) const;
  void locate(const Suspicion& suspicion, Explanation& found) const;

  const Runs& runs_;
  const Pairing& pairing_;
  Sources& sources_;
  std::unordered_map<int64_t, Oddity> oddities_;
  std::unordered_map<TensorId, Suspicion> suspicions_;
};

}  // namespace firstdiff::align
