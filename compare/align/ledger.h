// What a walk over two recordings has found, and which layers it has not accounted for.
#pragma once

#include <map>
#include <set>

#include "compare/align/blame.h"
#include "compare/align/results.h"

namespace firstdiff::align {

struct Trace {
  std::optional<Explanation> explanation;
  std::vector<SourceDifference> sources;  ///< All that are known to differ; the causes come first.
  std::optional<ChangedDecision> decision;
  std::map<int64_t, std::string> uncompared;  ///< Rows whose effect is not known, with the reason.
  /// By row: its outputs went into values that agree with the other side's.
  std::vector<bool> vouched_for;
  /// Pairs that look alike, but are different steps of two forms of one module.
  std::set<int64_t> mismatched;
  std::optional<std::string> differs_in_padding;  ///< The first module that does.
  std::vector<ResultPair> results;
  Notes notes;
};

class Ledger {
 public:
  Ledger(const Runs& runs, const Pairing& pairing, const Links& links)
      : runs_(runs), pairing_(pairing), links_(links) {}

  void conclude(Explanation explanation);
  void list_source(const SourceDifference& source);
  /// Says that the row's calls differ in a number, with no effect beyond rounding.
  void note_harmless(int64_t row, const std::vector<ArgumentDifference>& arguments);

  void add_agreeing_results(const Both<TensorId>& views) { compared_.push_back(views); }
  void add_uncompared(int64_t row, std::string reason) {
    trace_.uncompared[row] = std::move(reason);
  }
  /// The row is uncompared unless its outputs go into values that agree.
  void add_doubt(int64_t row, std::string reason) { doubts_.emplace(row, std::move(reason)); }
  /// The row is uncompared unless a changed decision has steered the programs apart.
  void add_lone_result(int64_t row, std::string reason) { lone_.emplace(row, std::move(reason)); }

  /// The walk has searched the first `searched` rows.
  Trace close(int64_t searched, bool were_steered);

 private:
  void vouch_for_rows();
  void list_lone_steps();
  [[nodiscard]] bool has_agreeing_output(const Row& row) const;
  [[nodiscard]] bool is_loose_end(int64_t row) const;

  const Runs& runs_;
  const Pairing& pairing_;
  const Links& links_;
  Trace trace_;
  std::map<int64_t, std::string> doubts_;
  std::map<int64_t, std::string> lone_;
  std::vector<Both<TensorId>> compared_;
  std::set<std::string> listed_;
  std::set<std::string> harmless_;
};

}  // namespace firstdiff::align
