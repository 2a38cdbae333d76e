#include "tools/bisect/bisector.h"

#include <algorithm>
#include <deque>

#include "base/anonymous.h"
#include "capture/stacks/identity.h"
#include "capture/stacks/one_library.h"
#include "compare/report/inert.h"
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
      if (!candidate.packages && candidate.result.standing != Standing::kSkipped)
        inspect(candidate);
    }
    put_in_order();
    if (!options_.dry_run) search();
    for (const CandidateStack& candidate : candidates_)
      bisection_.stacks.push_back(candidate.result);
    if (!share_a_component(ranks()))
      bisection_.notes.emplace_back(
          "the stacks have no library in common, so they are in the order given");
    bisection_.turns = turns_among(standings());
    if (!bisection_.turns.empty()) {
      const Turn turn = bisection_.turns.front();
      seek_culprits(candidates_[bisection_.good_of(turn)], candidates_[bisection_.bad_of(turn)]);
    }
    if (!options_.dry_run) replayer_.finish();
  }

 private:
  void announce_downloads() const {
    if (const std::string commands = download_commands(candidates_); !commands.empty())
      options_.say(
          "Each of these is downloaded if its turn comes, and may take from 0.3 to several GB:" +
          commands);
  }

  void require_gpu() {
    if (!listed_gpus_) listed_gpus_ = list_gpus(supervision_);
    if (listed_gpus_->gpus.empty()) throw StackUnavailable(unfetched_note(listed_gpus_->problem));
  }

  /// Fetches and loads it, and so learns its real versions, or that it must be skipped.
  void inspect(CandidateStack& candidate) {
    StackResult& result = candidate.result;
    try {
      if (candidate.packages) {
        if (!candidate.packages->is_fetched()) {
          if (needs_gpu_) require_gpu();
          options_.say("Fetching " + inert(result.name));
        }
        candidate.packages->fetch([&] {
          if (supervision_.tick) supervision_.tick(-1, {});
        });
      }
      const InspectedStack inspected = replayer_.inspect(result.name, candidate.place);
      if (!inspected.problem.empty()) throw StackUnavailable(inspected.problem);
      result.versions = versions_in(inspected.loaded);
      result.mixture = mixture_in(inspected.loaded);
      for (const auto& [component, version] : result.versions)
        candidate.rank.versions[component] = version;
      candidate.rank.source = Rank::Source::kLoaded;
      candidate.key =
          result.name + stack_identity(replayer_.completed(candidate.place), inspected.loaded);
    } catch (const StackUnavailable& error) {
      candidate.rank.source = Rank::Source::kFailedToLoad;
      result.standing = Standing::kSkipped;
      result.note = anonymous(error.what());
      options_.say(result_line(result));
    }
  }

  [[nodiscard]] std::vector<Rank> ranks() const {
    std::vector<Rank> all;
    for (const CandidateStack& candidate : candidates_) all.push_back(candidate.rank);
    return all;
  }

  /// A package is fetched for this only if its specs leave its place open.
  void put_in_order() {
    for (std::optional<int64_t> open; !options_.dry_run && (open = first_unsettled(ranks()));)
      inspect(candidates_[*open]);
    const StackOrder order = order_of(ranks());
    std::vector<CandidateStack> sorted;
    for (const int64_t index : order.placed) sorted.push_back(std::move(candidates_[index]));
    bisection_.unplaced.clear();
    for (const int64_t index : order.unplaced)
      bisection_.unplaced.push_back(sorted.emplace_back(std::move(candidates_[index])).result.name);
    candidates_ = std::move(sorted);
  }

  void search() {
    while (const std::optional<int64_t> next =
               options_.all ? first_untried() : next_to_try(standings())) {
      CandidateStack& candidate = candidates_[*next];
      if (candidate.rank.source == Rank::Source::kLoaded) {
        try_stack(candidate);
      } else {
        inspect(candidate);
        put_in_order();
      }
    }
  }

  [[nodiscard]] std::vector<Standing> standings() const {
    std::vector<Standing> all;
    for (const CandidateStack& candidate : candidates_) all.push_back(candidate.result.standing);
    return all;
  }

  [[nodiscard]] std::optional<int64_t> first_untried() const {
    const std::vector<Standing> all = standings();
    const auto found = std::find(all.begin(), all.end(), Standing::kUntried);
    return found == all.end() ? std::nullopt : std::optional(found - all.begin());
  }

  void try_stack(CandidateStack& candidate) {
    StackResult result =
        replayer_.replay(candidate.result.name, candidate.key, candidate.place, bisection_.runs);
    if (result.standing == Standing::kSkipped) result.versions = candidate.result.versions;
    if (result.mixture.empty()) result.mixture = candidate.result.mixture;
    candidate.result = std::move(result);
    options_.say(result_line(candidate.result));
  }

  /// The good stack with one component of the bad one. What then really ran is checked.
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
      if (result.standing != Standing::kSkipped && result.versions != wanted)
        fail<StackUnavailable>("the swap gave {}", versions_text(result.versions));
      return result;
    } catch (const StackUnavailable& error) {
      return {.name = name, .standing = Standing::kSkipped, .note = anonymous(error.what())};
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
      options_.say(result_line(result));
      bisection_.swaps.push_back({component, result});
      // Libraries that do not fit together may well crash in the very layer of the fault.
      if (result.standing == Standing::kBad && result.fails_like(bad.result))
        bisection_.culprits.emplace_back(component);
    }
  }

  const Supervision& supervision_;
  const BisectOptions& options_;
  Bisection& bisection_;
  StackReplayer replayer_;
  std::vector<CandidateStack> candidates_;
  bool needs_gpu_;
  std::optional<GpuList> listed_gpus_;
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
      from_pytorch ? settle_python(candidates, settled, supervision, bisection.notes)
                   : StackDescription{};
  Bisector(std::move(candidates), settled, python, supervision, options, bisection,
           needs_gpu(recording, task))
      .run();
  return bisection;
}

}  // namespace firstdiff
