#include "tools/bisect/bisector.h"

#include <algorithm>
#include <deque>

#include "base/anonymous.h"
#include "capture/pytorch/stack_loading.h"
#include "capture/stacks/identity.h"
#include "capture/stacks/one_library.h"
#include "compare/report/inert.h"
#include "tools/bisect/bisection_report.h"
#include "tools/bisect/contender.h"
#include "tools/bisect/halving.h"
#include "tools/bisect/stack_replay.h"

namespace firstdiff {
namespace {

class Bisector {
 public:
  /// `python` is what the Python that the stacks share loads by itself.
  Bisector(std::vector<Contender> contenders, const Job& job, const StackDescription& python,
           const Supervision& supervision, const BisectOptions& options, Bisection& bisection,
           bool needs_gpu)
      : supervision_(supervision),
        options_(options),
        bisection_(bisection),
        replayer_(job, python, supervision, options.fail_on, bisection),
        contenders_(std::move(contenders)),
        needs_gpu_(needs_gpu) {}

  void run() {
    announce_downloads();
    for (Contender& contender : contenders_) {
      if (!contender.packages && contender.result.standing != Standing::kSkipped) survey(contender);
    }
    put_in_order();
    if (!options_.dry_run) search();
    for (const Contender& contender : contenders_) bisection_.stacks.push_back(contender.result);
    if (!share_a_component(ranks()))
      bisection_.notes.emplace_back(
          "the stacks have no library in common, so they are in the order given");
    bisection_.turns = turns_among(standings());
    if (!bisection_.turns.empty()) {
      const Turn turn = bisection_.turns.front();
      seek_culprits(contenders_[bisection_.good_of(turn)], contenders_[bisection_.bad_of(turn)]);
    }
    if (!options_.dry_run) replayer_.finish();
  }

 private:
  void announce_downloads() const {
    if (const std::string commands = download_commands(contenders_); !commands.empty())
      options_.say(
          "Each of these is downloaded if its turn comes, and may take from 0.3 to several GB:" +
          commands);
  }

  void require_gpu() {
    if (!census_) census_ = supervise_census(supervision_);
    if (census_->gpus.empty()) throw StackUnavailable(unfetched_note(census_->problem));
  }

  /// Fetches and loads it, and so learns its real versions, or that it must be skipped.
  void survey(Contender& contender) {
    StackResult& result = contender.result;
    try {
      if (contender.packages) {
        if (!contender.packages->is_fetched()) {
          if (needs_gpu_) require_gpu();
          options_.say("Fetching " + inert(result.name));
        }
        contender.packages->fetch([&] {
          if (supervision_.tick) supervision_.tick(-1, {});
        });
      }
      const StackSurvey survey = replayer_.survey(result.name, contender.place);
      if (!survey.problem.empty()) throw StackUnavailable(survey.problem);
      result.versions = versions_in(survey.loaded);
      result.mixture = mixture_in(survey.loaded);
      for (const auto& [component, version] : result.versions)
        contender.rank.versions[component] = version;
      contender.rank.source = Rank::Source::kLoaded;
      contender.key =
          result.name + stack_identity(replayer_.completed(contender.place), survey.loaded);
    } catch (const StackUnavailable& error) {
      contender.rank.source = Rank::Source::kFailedToLoad;
      result.standing = Standing::kSkipped;
      result.note = anonymous(error.what());
      options_.say(result_line(result));
    }
  }

  [[nodiscard]] std::vector<Rank> ranks() const {
    std::vector<Rank> all;
    for (const Contender& contender : contenders_) all.push_back(contender.rank);
    return all;
  }

  /// A package is fetched for this only if its specs leave its place open.
  void put_in_order() {
    for (std::optional<int64_t> open; !options_.dry_run && (open = first_unsettled(ranks()));)
      survey(contenders_[*open]);
    const StackOrder order = order_of(ranks());
    std::vector<Contender> sorted;
    for (const int64_t index : order.placed) sorted.push_back(std::move(contenders_[index]));
    bisection_.unplaced.clear();
    for (const int64_t index : order.unplaced)
      bisection_.unplaced.push_back(sorted.emplace_back(std::move(contenders_[index])).result.name);
    contenders_ = std::move(sorted);
  }

  void search() {
    while (const std::optional<int64_t> next =
               options_.all ? first_untried() : next_to_try(standings())) {
      Contender& contender = contenders_[*next];
      if (contender.rank.source == Rank::Source::kLoaded) {
        try_stack(contender);
      } else {
        survey(contender);
        put_in_order();
      }
    }
  }

  [[nodiscard]] std::vector<Standing> standings() const {
    std::vector<Standing> all;
    for (const Contender& contender : contenders_) all.push_back(contender.result.standing);
    return all;
  }

  [[nodiscard]] std::optional<int64_t> first_untried() const {
    const std::vector<Standing> all = standings();
    const auto found = std::find(all.begin(), all.end(), Standing::kUntried);
    return found == all.end() ? std::nullopt : std::optional(found - all.begin());
  }

  void try_stack(Contender& contender) {
    StackResult result =
        replayer_.replay(contender.result.name, contender.key, contender.place, bisection_.runs);
    if (result.standing == Standing::kSkipped) result.versions = contender.result.versions;
    if (result.mixture.empty()) result.mixture = contender.result.mixture;
    contender.result = std::move(result);
    options_.say(result_line(contender.result));
  }

  /// The good stack with one component of the bad one. What then really ran is checked.
  StackResult try_swap(const Contender& good, const Contender& bad, const std::string& component) {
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

  void seek_culprits(const Contender& good, const Contender& bad) {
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
  std::vector<Contender> contenders_;
  bool needs_gpu_;
  std::optional<Census> census_;
};

}  // namespace

Bisection supervise_bisection(const Job& job, const Supervision& supervision,
                              const BisectOptions& options) {
  const Recording recording = supervise_inspection({Task::kInspect, job.input}, supervision);
  const bool from_pytorch = has_framework_calls(recording.graph);
  std::vector<Contender> contenders;
  for (const std::string& typed : options.stacks)
    contenders.push_back(contender_named(typed, job, from_pytorch));
  Bisection bisection;
  Job settled = job;
  const StackDescription python =
      from_pytorch ? settle_python(contenders, settled, supervision, bisection.notes)
                   : StackDescription{};
  Bisector(std::move(contenders), settled, python, supervision, options, bisection,
           needs_gpu(recording, job))
      .run();
  return bisection;
}

}  // namespace firstdiff
