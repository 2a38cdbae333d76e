// The stacks of a bisection or a matrix, from what the user typed.
#pragma once

#include "capture/stacks/packages.h"
#include "tools/bisect/order.h"
#include "tools/tasks/supervisor.h"

namespace firstdiff {

struct Contender {
  StackPlace place;
  std::optional<PackageStack> packages;
  StackResult result;
  Rank rank;
  /// Tells it from all others, and from itself after a change. Set by loading it.
  std::string key;
};

Contender contender_named(const std::string& typed, const Job& job, bool from_pytorch);

/// With what all stacks share: a --python, and the --stack folders that lie beneath.
StackPlace completed_place(const StackPlace& place, const Job& job, const Supervision& supervision);

/// Those that would fetch what is still missing, each after a line break.
std::string download_commands(const std::vector<Contender>& contenders);

/// Whether the packages for a replay would be of no use unless a census lists a GPU.
bool needs_gpu(const Recording& recording, const Job& job);
std::string unfetched_note(const std::string& why_no_gpu);

/// Decides once what replays a PyTorch bundle on the stacks that are no Pythons, and puts that in
/// `job`, so that a stack that breaks one PyTorch's import is not replayed by another. Without any
/// PyTorch, the stacks are skipped.
/// Returns what that Python loads by itself.
StackDescription settle_python(std::vector<Contender>& contenders, Job& job,
                               const Supervision& supervision, std::vector<std::string>& notes);

}  // namespace firstdiff
