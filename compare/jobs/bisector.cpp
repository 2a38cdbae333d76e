#include "compare/jobs/bisector.h"

#include <algorithm>
#include <deque>

#include "capture/stacks/discovery.h"
#include "capture/stacks/one_library.h"
#include "capture/stacks/packages.h"
#include "compare/bisect/halving.h"
#include "compare/bisect/order.h"
#include "compare/jobs/stack_replay.h"
#include "compare/report/bisection_report.h"
#include "compare/report/inert.h"

namespace firstdiff {
namespace {

struct Contender {
  StackPlace place;
  std::optional<PackageStack> packages;
  StackResult result;
  bool surveyed = false;
  Versions rank;  ///< What it is sorted by: what its specs say, until it has been loaded.

  /// The versions are part of it, since a folder may have been upgraded in between.
  [[nodiscard]] std::string key() const {
    return result.name + " " + versions_text(result.versions);
  }
};

Contender contender_named(const std::string& typed, const Job& job, bool from_pytorch) {
  Contender contender{.result = {typed}};
  std::error_code ignored;
  if (std::filesystem::is_directory(typed, ignored)) {
    contender.place.folders = {typed};
  } else if (is_program(typed)) {
    contender.place.python = typed;
  } else if ((contender.packages = PackageStack::parse(typed, job.python.python))) {
    contender.place = contender.packages->place();
    contender.rank = contender.result.versions = contender.packages->versions();
  } else {
    fail(
        "the stack '{}' is no folder, no program that can be run, and no package spec such as "
        "nvidia-cudnn-cu13==9.14.* or cudnn=8.9",
        typed);
  }
  if (!contender.place.python.empty() && (!from_pytorch || job.python.native)) {
    fail("the stack '{}' is a Python, but {}; name its environment's folder instead", typed,
         from_pytorch ? "--native runs none" : "the bundle was not recorded from PyTorch");
  }
  if (contender.place.python.empty() && job.device == "cpu")
    fail("the stack '{}' has only CUDA libraries, which --device cpu would never call", typed);
  return contender;
}

class Bisector {
 public:
  Bisector(const Job& job, const Supervision& supervision, const BisectOptions& options)
      : supervision_(supervision),
        options_(options),
        replayer_(job, supervision, options.fail_on, bisection_) {
    const Recording recording = supervise_inspection({Task::kInspect, job.input}, supervision);
    for (const std::string& typed : options.stacks)
      contenders_.push_back(contender_named(typed, job, has_framework_calls(recording.graph)));
  }

  Bisection run() {
    announce_downloads();
    put_in_order();
    if (!options_.dry_run) {
      while (const std::optional<int64_t> next =
                 options_.all ? first_untried() : next_to_try(standings())) {
        Contender& contender = contenders_[*next];
        if (contender.surveyed) {
          try_stack(contender);
        } else {
          // A spec such as 9.* may turn out to belong elsewhere.
          survey(contender);
          sort_placed();
        }
      }
    }
    for (const Contender& contender : contenders_) bisection_.stacks.push_back(contender.result);
    bisection_.turns = turns_among(standings());
    if (!bisection_.turns.empty()) {
      const auto [older, newer] = bisection_.turns.front();
      const bool breaks = bisection_.breaks({older, newer});
      seek_culprits(contenders_[breaks ? older : newer], contenders_[breaks ? newer : older]);
    }
    if (!options_.dry_run) replayer_.finish();
    return bisection_;
  }

 private:
  void announce_downloads() const {
    std::string commands;
    for (const Contender& contender : contenders_) {
      if (!contender.packages || contender.packages->is_fetched()) continue;
      commands += "\n ";
      for (const std::string& word : contender.packages->command())
        commands += " " + shell_word(word);
    }
    if (!commands.empty())
      options_.say(
          "Each of these is downloaded if its turn comes, and may take from 0.3 to several GB:" +
          commands);
  }

  /// Fetches and loads it, and so learns its real versions, or that it must be skipped.
  void survey(Contender& contender) {
    if (std::exchange(contender.surveyed, true)) return;
    StackResult& result = contender.result;
    try {
      if (contender.packages) {
        if (!contender.packages->is_fetched()) options_.say("Fetching " + inert(result.name));
        contender.packages->fetch([&] {
          if (supervision_.tick) supervision_.tick(-1, {});
        });
      }
      const StackSurvey survey = replayer_.survey(result.name, contender.place);
      if (!survey.problem.empty()) throw StackUnavailable(survey.problem);
      result.versions = versions_in(survey.loaded);
      for (const auto& [component, version] : result.versions) contender.rank[component] = version;
    } catch (const StackUnavailable& error) {
      result.standing = Standing::kSkipped;
      result.note = error.what();
      options_.say(result_line(result));
    }
  }

  [[nodiscard]] std::vector<Versions> usable_versions() const {
    std::vector<Versions> versions;
    for (const Contender& contender : contenders_) {
      if (contender.result.standing != Standing::kSkipped) versions.push_back(contender.rank);
    }
    return versions;
  }

  /// A package is fetched for this only if the specs alone give no order.
  void put_in_order() {
    for (Contender& contender : contenders_) {
      if (!contender.packages) survey(contender);
    }
    if (shared_components(usable_versions()).empty() && !options_.dry_run) {
      for (Contender& contender : contenders_) survey(contender);
    }
    sorted_by_ = shared_components(usable_versions());
    if (sorted_by_.empty())
      bisection_.notes.emplace_back(
          "the stacks have no library in common, so they are in the order given");
    const auto unplaced = std::stable_partition(
        contenders_.begin(), contenders_.end(), [&](const Contender& contender) {
          return std::all_of(sorted_by_.begin(), sorted_by_.end(), [&](const std::string& name) {
            return contender.rank.contains(name);
          });
        });
    bisection_.ordered = unplaced - contenders_.begin();
    sort_placed();
  }

  void sort_placed() {
    std::stable_sort(contenders_.begin(), contenders_.begin() + bisection_.ordered,
                     [&](const Contender& a, const Contender& b) {
                       return is_older(a.rank, b.rank, sorted_by_);
                     });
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
        replayer_.replay(contender.result.name, contender.key(), contender.place, bisection_.runs);
    if (result.standing == Standing::kSkipped) result.versions = contender.result.versions;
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
      StackResult result = replayer_.replay(
          name, text("{} of {} in {}", component, bad.key(), good.key()), place, runs);
      if (result.standing != Standing::kSkipped && result.versions != wanted)
        fail<StackUnavailable>("the swap gave {}", versions_text(result.versions));
      return result;
    } catch (const StackUnavailable& error) {
      return {.name = name, .standing = Standing::kSkipped, .note = error.what()};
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
      if (result.standing == Standing::kBad && result.layer == bad.result.layer)
        bisection_.culprits.emplace_back(component);
    }
  }

  const Supervision& supervision_;
  const BisectOptions& options_;
  Bisection bisection_;
  StackReplayer replayer_;
  std::vector<Contender> contenders_;
  std::vector<std::string> sorted_by_;
};

}  // namespace

Bisection supervise_bisection(const Job& job, const Supervision& supervision,
                              const BisectOptions& options) {
  return Bisector(job, supervision, options).run();
}

}  // namespace firstdiff
