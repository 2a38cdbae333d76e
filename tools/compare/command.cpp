// firstdiff compare
#include <algorithm>
#include <future>

#include "capture/cut/weights.h"
#include "capture/run/bundle_sources.h"
#include "compare/replay/bundle_comparison.h"
#include "compare/replay/detail_collector.h"
#include "formats/arrays/overwriting.h"
#include "tools/common/command.h"
#include "tools/common/option_words.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"

namespace firstdiff {
namespace {

struct CompareBundlesTask {
  static constexpr const char* kName = "compare_bundles";
  using Result = Report;

  BundleFiles capture;
  std::filesystem::path replay;
  Judge judge = Judge::kBoth;
  std::optional<Tolerance> tolerance;
  bool details = false;  ///< Collect what only the HTML report shows.

  [[nodiscard]] Stage first_stage() const {
    return {Stage::Kind::kOpeningBundle, capture.path, replay};
  }

  Report run(Worker& worker) const {
    // The two are opened at the same time, since parsing a long recording takes seconds.
    std::future<Bundle> opening = std::async(std::launch::async, open_bundle, replay);
    Bundle first = open_bundle(capture.path);
    Bundle second = opening.get();
    worker.send(Update::kStage, Stage{Stage::Kind::kReadingFile, capture.path, replay});
    for (Bundle* bundle : {&first, &second}) supply_weights(*bundle, capture.weights);
    announce_layers(worker, first.recording().graph);
    DetailCollector collector;
    Report report =
        compare_bundles(first, second, judge, tolerance, worker, details ? &collector : nullptr);
    collector.attach(report);
    report.file_names = {capture.path.filename(), replay.filename()};
    return report;
  }
};

/// Suggests the next command for a fault in the replay. There is none without a fault, under the
/// user's own tolerance, or for a reduced bundle that is already in a zip.
std::string next_step(const Report& report, const ReplayTask& replay,
                      const Supervision& supervision) {
  const auto first = std::ranges::find_if(report.layers, fails_in_replay);
  if (replay.options.tolerance || first == report.layers.end()) return "";
  if (first->replay->status == LayerStatus::kCrashed &&
      report.stopped_by == NoteKind::kCorruptTransfer)
    return "Next: firstdiff doctor\n";
  const std::filesystem::path& bundle = replay.bundle.path;
  const bool reduced = find_note(report.notes, NoteKind::kReduced) != nullptr;
  if (reduced && bundle.extension() == ".zip") return "";
  return text("Next: firstdiff {}{}\n", (reduced ? pack_words : reduce_words)(bundle),
              replay_words(replay, supervision));
}

class CompareCommand final : public Command {
 public:
  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The recorded run, which reports call the capture",
                    replay_.bundle.path, Option::Kind::kRequired),
        text_option("OTHER", "", "Compare with this bundle, in place of a new run (the replay)",
                    other_),
        enum_option<Judge>("--judge", "replay: a fault of the capture side does not count",
                           replay_.options.judge)};
    add_replay_options(options, replay_, supervision_);
    add_tolerance_options(options, replay_.options.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    std::vector<std::filesystem::path> read = with_files_below({other_}, ".npy");
    for (std::filesystem::path& file : files_of(replay_)) read.push_back(std::move(file));
    output_.check(read);
    replay_.details = output_.wants_details();
    const bool replays = other_.empty();
    check_replay_options(replay_, supervision_,
                         replays ? nullptr : "when two bundles are compared");
    Report report = on_terminal(supervision_, [&] {
      if (replays) return supervise_replay(replay_, supervision_);
      return supervise(CompareBundlesTask{replay_.bundle, other_, replay_.options.judge,
                                          replay_.options.tolerance, replay_.details},
                       supervision_);
    });
    if (const std::string words = verdict_changing_words(replay_, supervision_); !words.empty())
      report.notes.emplace_back(NoteKind::kRunOptions, words);
    return output_.write(report, replays ? next_step(report, replay_, supervision_) : "");
  }

 private:
  ReplayTask replay_;
  std::filesystem::path other_;
  Supervision supervision_;
  ReportOutput output_;
};

}  // namespace

Tool compare_tool() {
  return {.name = "compare",
          .summary =
              "Replay a bundle here, or compare two, and name the first layer and element that "
              "diverge",
          .command = make_command<CompareCommand>,
          .tasks = {task_entry<ReplayTask>(), task_entry<CompareBundlesTask>()}};
}

}  // namespace firstdiff
