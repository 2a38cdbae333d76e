#include "tools/bisect/bisector.h"

#include <algorithm>
#include <deque>

#include "base/anonymous.h"
#include "capture/stacks/identity.h"
#include "capture/stacks/one_library.h"
#include "compare/report/sanitized.h"
#include "tools/bisect/bisection_report.h"
#include "tools/bisect/candidate_stack.h"
#include "tools/bisect/halving.h"
#include "tools/bisect/stack_replay.h"
#include "tools/inspect/inspect_task.h"
#include "tools/stacks/gpu_list.h"

namespace firstdiff {
namespace {

class Bisector {
 public:
  /// `python` is what the Python that the stacks share loads by itself.
  Bisector(std::vector<CandidateStack> candidates, const ReplayTask& task,
           const StackDescription& python, const Supervision& supervision,
           const BisectOptions& options, Bisection& bisection, bool needs_gpu)
      : supervision_(supervision),
        options_(options),
        bisection_(bisection),
        replayer_(task, python, supervision, options.fail_on, bisection),
        candidates_(std::move(candidates)),
        needs_gpu_(needs_gpu) {}

  void run() {
    announce_downloads();
    for (CandidateStack& candidate : candidates_) {
      if (!candidate.packages && candidate.result.status != StackStatus::kSkipped)
        inspect(candidate);
    }
    put_in_order();
    if (!options_.dry_run) search();
    for (const CandidateStack& candidate : candidates_)
      bisection_.stacks.push_back(candidate.result);
    if (!share_a_component(sort_keys()))
      bisection_.notes.emplace_back(
          "the stacks have no library in common, so they are in the order given");
    bisection_.transitions = transitions_among(statuses());
    if (!bisection_.transitions.empty()) {
      const Transition transition = bisection_.transitions.front();
      seek_culprits(candidates_[bisection_.good_of(transition)],
                    candidates_[bisection_.bad_of(transition)]);
    }
    if (!options_.dry_run) replayer_.finish();
  }

 private:
  void announce_downloads() const {
    if (const std::string commands = download_commands(candidates_); !commands.empty())
      supervision_.say(
          "Each of these is downloaded if its turn comes, and may take from 0.3 to several GB:" +
          commands);
  }

  void require_gpu() {
    if (!gpu_list_) gpu_list_ = list_gpus(supervision_);
    if (gpu_list_->gpus.empty()) throw StackUnavailable(unfetched_note(gpu_list_->problem));
  }

  /// Fetches and loads the stack. That gives its real versions, or shows that it must be skipped.
  void inspect(CandidateStack& candidate) {
    StackResult& result = candidate.result;
    try {
      if (candidate.packages) {
        if (!candidate.packages->is_fetched()) {
          if (needs_gpu_) require_gpu();
          supervision_.say("Fetching " + sanitized(result.name));
        }
        candidate.packages->fetch([&] { supervision_.tick(-1, {}); });
      }
      const InspectedStack inspected = replayer_.inspect(result.name, candidate.place);
      if (!inspected.problem.empty()) throw StackUnavailable(inspected.problem);
      result.versions = versions_in(inspected.loaded);
      result.mixture = mixture_in(inspected.loaded);
      for (const auto& [component, version] : result.versions)
        candidate.sort_key.versions[component] = version;
      candidate.sort_key.source = SortKey::Source::kLoaded;
      candidate.key =
          result.name + stack_identity(replayer_.completed(candidate.place), inspected.loaded);
    } catch (const StackUnavailable& error) {
      candidate.sort_key.source = SortKey::Source::kFailedToLoad;
      candidate.skip(anonymous(error.what()));
      supervision_.say(result_line(result));
    }
  }

  [[nodiscard]] std::vector<SortKey> sort_keys() const {
    std::vector<SortKey> all;
    for (const CandidateStack& candidate : candidates_) all.push_back(candidate.sort_key);
    return all;
  }

  /// Fetches a package only if its specs are too vague to place it in the order.
  void put_in_order() {
    for (std::optional<int64_t> open;
         !options_.dry_run && (open = first_with_vague_specs(sort_keys()));)
      inspect(candidates_[*open]);
    const StackOrder order = order_of(sort_keys());
    std::vector<CandidateStack> sorted;
    for (const int64_t index : order.placed) sorted.push_back(std::move(candidates_[index]));
    bisection_.unplaced.clear();
    for (const int64_t index : order.unplaced)
      bisection_.unplaced.push_back(sorted.emplace_back(std::move(candidates_[index])).result.name);
    candidates_ = std::move(sorted);
  }

  void search() {
    while (const std::optional<int64_t> next =
               options_.all ? first_untried() : next_to_try(statuses())) {
      CandidateStack& candidate = candidates_[*next];
      if (candidate.sort_key.source == SortKey::Source::kLoaded) {
        try_stack(candidate);
      } else {
        inspect(candidate);
        put_in_order();
      }
    }
  }

  [[nodiscard]] std::vector<StackStatus> statuses() const {
    std::vector<StackStatus> all;
    for (const CandidateStack& candidate : candidates_) all.push_back(candidate.result.status);
    return all;
  }

  [[nodiscard]] std::optional<int64_t> first_untried() const {
    const std::vector<StackStatus> all = statuses();
    const auto found = std::ranges::find(all, StackStatus::kUntried);
    return found == all.end() ? std::nullopt : std::optional(found - all.begin());
  }

  void try_stack(CandidateStack& candidate) {
    StackResult result =
        replayer_.replay(candidate.result.name, candidate.key, candidate.place, bisection_.runs);
    if (result.status == StackStatus::kSkipped) result.versions = candidate.result.versions;
    if (result.mixture.empty()) result.mixture = candidate.result.mixture;
    candidate.result = std::move(result);
    supervision_.say(result_line(candidate.result));
  }

  /// Replays the good stack with one component of the bad one, and checks which versions ran.
  StackResult try_swap(const CandidateStack& good, const CandidateStack& bad,
                       const std::string& component) {
    const std::string name =
        text("{} with {} {}", good.result.name, component, bad.result.versions.at(component));
    Versions wanted = good.result.versions;
    wanted[component] = bad.result.versions.at(component);
    if (wanted == bad.result.versions && component == "PyTorch") {
      StackResult same = bad.result;
      same.name = name;
      return same;
    }
    try {
      StackPlace place = good.place;
      std::deque<OneLibrary> libraries;
      if (component == "PyTorch") {
        place = {{}, replayer_.completed(bad.place).python};
        for (const auto& [library, version] : good.result.versions) {
          if (library != component)
            libraries.emplace_back(replayer_.folders_with(library, good.place), library);
        }
      } else {
        libraries.emplace_back(replayer_.folders_with(component, bad.place), component);
      }
      for (const OneLibrary& library : libraries) place.folders.push_back(library.folder());
      int64_t runs = 0;
      StackResult result =
          replayer_.replay(name, text("{} of {} in {}", component, bad.key, good.key), place, runs);
      if (result.status != StackStatus::kSkipped && result.versions != wanted)
        fail<StackUnavailable>("the swap gave {}", versions_text(result.versions));
      return result;
    } catch (const StackUnavailable& error) {
      return {.name = name, .status = StackStatus::kSkipped, .note = anonymous(error.what())};
    }
  }

  void seek_culprits(const CandidateStack& good, const CandidateStack& bad) {
    for (const char* component : kComponents) {
      const auto before = good.result.versions.find(component);
      const auto after = bad.result.versions.find(component);
      if (before == good.result.versions.end() || after == bad.result.versions.end() ||
          *before == *after)
        continue;
      const StackResult result = try_swap(good, bad, component);
      supervision_.say(result_line(result));
      bisection_.swaps.push_back({component, result});
      // Mismatched libraries may crash in the faulty layer, so the verdict must match too.
      if (result.status == StackStatus::kBad && result.fails_like(bad.result))
        bisection_.culprits.emplace_back(component);
    }
  }

  const Supervision& supervision_;
  const BisectOptions& options_;
  Bisection& bisection_;
  StackReplayer replayer_;
  std::vector<CandidateStack> candidates_;
  bool needs_gpu_;
  std::optional<GpuList> gpu_list_;
};

}  // namespace

Bisection supervise_bisection(const ReplayTask& task, const Supervision& supervision,
                              const BisectOptions& options) {
  const Recording recording = inspect_bundle({task.bundle.path}, supervision);
  const bool from_pytorch = has_framework_calls(recording.graph);
  std::vector<CandidateStack> candidates;
  for (const std::string& typed : options.stacks)
    candidates.push_back(candidate_named(typed, task, from_pytorch));
  Bisection bisection;
  ReplayTask settled = task;
  const StackDescription python =
      from_pytorch ? choose_shared_python(candidates, settled, supervision, bisection.notes)
                   : StackDescription{};
  Bisector(std::move(candidates), settled, python, supervision, options, bisection,
           needs_gpu(recording, task))
      .run();
  return bisection;
}

}  // namespace firstdiff
