// One replay of a bisection: is this stack good or bad?
#pragma once

#include "tools/bisect/journal.h"
#include "tools/bisect/stack_result.h"
#include "tools/common/replay_task.h"
#include "tools/stacks/inspected_stack.h"

namespace firstdiff {

class StackReplayer {
 public:
  /// `task` and `supervision` have what all stacks share: a --python, and --stack folders. `python`
  /// describes the libraries that the shared Python loads by itself.
  StackReplayer(ReplayTask task, const StackDescription& python, Supervision supervision,
                FailOn fail_on, Bisection& bisection);

  /// Adds what all stacks share.
  [[nodiscard]] StackPlace completed(const StackPlace& place) const;
  [[nodiscard]] InspectedStack inspect(const std::string& name, const StackPlace& place) const;
  /// The folders that supply the stack's "cuDNN" or "cuBLAS".
  [[nodiscard]] std::vector<std::filesystem::path> folders_with(const std::string& library,
                                                                const StackPlace& place) const;

  /// `key` identifies the stack in the journal. `runs` is incremented unless the journal has it.
  StackResult replay(const std::string& name, const std::string& key, const StackPlace& place,
                     int64_t& runs);

  void finish() const { journal_.remove(); }

 private:
  ReplayTask task_;
  Supervision supervision_;
  FailOn fail_on_;
  Bisection& bisection_;
  Journal journal_;
};

}  // namespace firstdiff
