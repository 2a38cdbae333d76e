// The stacks of a bisection or a matrix, from what the user typed.
#pragma once

#include "capture/stacks/packages.h"
#include "tools/bisect/order.h"
#include "tools/common/replay_task.h"

namespace firstdiff {

struct CandidateStack {
  StackPlace place;
  std::optional<PackageStack> packages;
  StackResult result;
  Rank rank;
  /// Tells it from all others, and from itself after a change. Set by loading it.
  std::string key;
};

CandidateStack candidate_named(const std::string& typed, const ReplayTask& task, bool from_pytorch);

/// With what all stacks share: a --python, and the --stack folders that lie beneath.
StackPlace completed_place(const StackPlace& place, const ReplayTask& task,
                           const Supervision& supervision);

/// Those that would fetch what is still missing, each after a line break.
std::string download_commands(const std::vector<CandidateStack>& candidates);

/// Whether the packages for a replay would be of no use unless a listed_gpus lists a GPU.
bool needs_gpu(const Recording& recording, const ReplayTask& task);
std::string unfetched_note(const std::string& why_no_gpu);

/// Decides once what replays a PyTorch bundle on the stacks that are no Pythons, and puts that in
/// `task`, so that a stack that breaks one PyTorch's import is not replayed by another. Without any
/// PyTorch, the stacks are skipped.
/// Returns what that Python loads by itself.
StackDescription settle_python(std::vector<CandidateStack>& candidates, ReplayTask& task,
                               const Supervision& supervision, Notes& notes);

}  // namespace firstdiff
