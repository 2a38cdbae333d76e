// firstdiff pack
#include <charconv>

#include "base/pending_file.h"
#include "cli/layer_choice.h"
#include "cli/next_step.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"
#include "tools/pack/packer.h"
#include "tools/reduce/attachment_text.h"

namespace firstdiff::cli {
namespace {

/// "25000000", "25MB", "1.5 GiB".
int64_t parse_size(const std::string& typed) {
  static const std::map<std::string, double> kUnits{
      {"", 1},    {"b", 1},    {"k", 1e3},       {"kb", 1e3},      {"m", 1e6},      {"mb", 1e6},
      {"g", 1e9}, {"gb", 1e9}, {"kib", 1 << 10}, {"mib", 1 << 20}, {"gib", 1 << 30}};
  double number = 0;
  const char* end = typed.data() + typed.size();
  std::string unit;
  for (const char* at = std::from_chars(typed.data(), end, number).ptr; at < end; ++at) {
    if (*at != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(*at)));
  }
  const double bytes = kUnits.contains(unit) ? number * kUnits.at(unit) : 0;
  if (!(bytes >= 1 && bytes < 1e18))
    fail("--max-size is '{}'; expected a size such as 25000000, 25MB or 1.5GiB", typed);
  return static_cast<int64_t>(bytes);
}

class PackCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "pack"; }
  [[nodiscard]] std::string summary() const override {
    return "Make one zip for an issue: the richest bundle that fits, the report, and a script";
  }
  [[nodiscard]] std::string exit_codes() const override {
    return "0 once the zip is written; 125 if it is, but the replay stopped and no fault is known";
  }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to pack", job_.input, Option::Kind::kRequired),
        text_option("-o,--output", "R.zip", "The zip to write", target_, Option::Kind::kRequired),
        flag_option("--force", "Replace it if it exists", force_),
        {"--max-size", "SIZE", text("The zip is smaller (default: {})", size_text(kUsualPackBytes)),
         [this](const std::string& typed) { job_.pack.max_bytes = parse_size(typed); }},
        text_option("--layer", "NAME|N", "Pack this layer alone", layer_),
        flag_option("--no-weights", "Leave out all weights, and name them by hash",
                    job_.pack.no_weights),
        flag_option("--no-replay", "Report what the capture found, without a replay here",
                    no_replay_)};
    add_replay_options(options, job_, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    check_replay_options(job_, supervision_, no_replay_ ? "with --no-replay" : nullptr);
    output_.check_with_output(target_, files_of(job_));
    job_.details = output_.wants_details();
    job_.pack.replay_words = (job_.python.native ? " --native" : "") +
                             tuning_words(job_.replay.run) + rule_words(job_.replay);
    PendingFile zip(target_, force_);
    job_.output = zip.path();
    const Report report = pack();
    zip.publish();
    const Packing& packing = *report.packing;
    const bool script = std::count(packing.files.begin(), packing.files.end(), "repro.py") > 0;
    static_cast<void>(output_.write(
        report, text("Wrote {} ({}), with report.md to paste{}\n{}", target_.string(),
                     size_text(packing.bytes), script ? " and repro.py for PyTorch alone" : "",
                     packing_text(packing))));
    const bool saw_nothing = !no_replay_ && !report.finished && first_divergence(report) == nullptr;
    return saw_nothing ? kExitIncomplete : 0;
  }

 private:
  Report pack() {
    const Terminal terminal(supervision_);
    const PendingFile scratch(target_, true);
    job_.pack.scratch = scratch.path();
    job_.pack.suspect_alone = !layer_.empty();
    if (!layer_.empty()) job_.pack.suspect = find_layer(job_.input, layer_, supervision_);
    return supervise_packing(job_, !no_replay_, supervision_);
  }

  Job job_;
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  std::string layer_;
  bool force_ = false;
  bool no_replay_ = false;
};

}  // namespace

std::unique_ptr<Command> pack_command() { return std::make_unique<PackCommand>(); }

}  // namespace firstdiff::cli
