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
  SortKey sort_key;
  /// Identifies the stack and the state of its files. It is set when the stack is loaded.
  std::string key;

  void skip(std::string why) {
    result.status = StackStatus::kSkipped;
    result.note = std::move(why);
  }
};

CandidateStack candidate_named(const std::string& typed, const ReplayTask& task, bool from_pytorch);

/// Adds what all stacks share: a --python, and the --stack folders that lie beneath.
StackPlace completed_place(const StackPlace& place, const ReplayTask& task,
                           const Supervision& supervision);

/// The commands that would fetch the missing packages, each after a line break.
std::string download_commands(const std::vector<CandidateStack>& candidates);

/// Whether the replay needs a GPU, so that fetching packages is pointless if none is listed.
bool needs_gpu(const Recording& recording, const ReplayTask& task);
std::string unfetched_note(const std::string& why_no_gpu);

/// Chooses once the Python that replays a PyTorch bundle on the stacks that are not Pythons, and
/// puts it in `task`. Otherwise a stack that breaks one PyTorch's import would be replayed by
/// another. Without any PyTorch, the stacks are skipped. Returns what that Python loads by itself.
StackDescription choose_shared_python(std::vector<CandidateStack>& candidates, ReplayTask& task,
                                      const Supervision& supervision, Notes& notes);

}  // namespace firstdiff
