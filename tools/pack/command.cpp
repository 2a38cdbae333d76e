// firstdiff pack
#include <charconv>

#include "base/pending_file.h"
#include "compare/report/json_stream.h"
#include "tools/common/command.h"
#include "tools/common/option_words.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/inspect/layer_choice.h"
#include "tools/pack/packer.h"

namespace firstdiff {
namespace {

/// "25000000", "25MB", "1.5 GiB".
int64_t parse_size(const std::string& typed) {
  static const std::map<std::string, double> kUnits{
      {"", 1},    {"b", 1},    {"k", 1e3},       {"kb", 1e3},      {"m", 1e6},      {"mb", 1e6},
      {"g", 1e9}, {"gb", 1e9}, {"kib", 1 << 10}, {"mib", 1 << 20}, {"gib", 1 << 30}};
  double number = 0;
  const char* end = typed.data() + typed.size();
  std::string unit = in_lower_case({std::from_chars(typed.data(), end, number).ptr, end});
  std::erase(unit, ' ');
  const double bytes = kUnits.contains(unit) ? number * kUnits.at(unit) : 0;
  if (!(bytes >= 1 && bytes < 1e18))
    fail("--max-size is '{}'; expected a size such as 25000000, 25MB or 1.5GiB", typed);
  return static_cast<int64_t>(bytes);
}

class PackCommand final : public Command {
 public:
  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to pack", replay_.bundle.path,
                    Option::Kind::kRequired),
        text_option("-o,--output", "R.zip", "The zip to write", target_, Option::Kind::kRequired),
        flag_option("--force", "Replace it if it exists", force_),
        {"--max-size", "SIZE",
         text("Leave things out until the zip is smaller than this (default: {})",
              size_text(kUsualPackBytes)),
         [this](const std::string& typed) { task_.options.max_bytes = parse_size(typed); }},
        text_option("--layer", "NAME|N", "Pack this layer alone", layer_),
        flag_option("--no-weights", "Leave out all weights, and name them by hash",
                    task_.options.no_weights),
        flag_option("--no-replay", "Report what the capture found, without a replay here",
                    no_replay_)};
    add_replay_options(options, replay_, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    check_replay_options(replay_, supervision_, no_replay_ ? "with --no-replay" : nullptr);
    output_.check_with_output(target_, files_of(replay_));
    replay_.details = true;  // The zip has the HTML report.
    task_.options.replay_words = (replay_.python.native ? " --native" : "") +
                                 shareable_import_words(replay_) +
                                 tuning_words(replay_.options.run) + rule_words(replay_.options);
    PendingFile zip(target_, force_);
    task_.bundle = replay_.bundle;
    task_.output = zip.path();
    const PackResult result = pack();
    zip.publish();
    const Report& report = result.report;
    const PackSummary& summary = result.summary;
    static_cast<void>(
        output_.write(report,
                      text("Wrote {} ({}), with report.html, report.md{} and the bundle\n{}Next: "
                           "attach the zip to your issue, and paste its report.md there.\n",
                           target_.string(), size_text(summary.bytes),
                           summary.script.empty() ? "" : ", repro.py", summary_text(summary)),
                      [&](JsonStream& json) {
                        json.members({{"pack", summary_json(summary)}});
                      }));
    const bool saw_nothing = !no_replay_ && !report.finished && first_divergence(report) == nullptr;
    return saw_nothing ? kExitIncomplete : 0;
  }

 private:
  PackResult pack() {
    const Terminal terminal(supervision_);
    const PendingFile scratch(target_, true);
    const PendingFile operands(target_, true);
    task_.options.scratch = scratch.path();
    task_.options.suspect_alone = !layer_.empty();
    if (!layer_.empty())
      task_.options.suspect = find_layer(replay_.bundle.path, layer_, supervision_);
    return supervise_pack(task_, no_replay_ ? std::nullopt : std::optional(replay_),
                          operands.path(), supervision_);
  }

  PackTask task_;
  ReplayTask replay_;
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  std::string layer_;
  bool force_ = false;
  bool no_replay_ = false;
};

}  // namespace

Tool pack_tool() {
  return {
      .name = "pack",
      .summary =
          "Make one zip for an issue: the reports, a PyTorch script, and as much of the bundle as "
          "fits",
      .exit_codes =
          "0 once the zip is written; 125 if it is, but the replay stopped and no fault is known",
      .command = make_command<PackCommand>,
      .tasks = {task_entry<PackTask>()}};
}

}  // namespace firstdiff
