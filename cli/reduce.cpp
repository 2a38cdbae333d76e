// firstdiff reduce
#include "base/pending_file.h"
#include "cli/layer_choice.h"
#include "cli/next_step.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"
#include "tools/reduce/attachment_text.h"
#include "tools/reduce/reducer.h"

namespace firstdiff::cli {
namespace {

class ReduceCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "reduce"; }
  [[nodiscard]] std::string summary() const override {
    return "Cut a bundle to the layer that fails here, and shrink that while the fault persists";
  }
  [[nodiscard]] std::string exit_codes() const override {
    return "0 once the bundle is written; 125 if no fault shows here";
  }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to reduce", job_.input, Option::Kind::kRequired),
        text_option("-o,--output", "SMALL.h5", "The bundle to write", target_,
                    Option::Kind::kRequired),
        flag_option("--force", "Replace it if it exists", force_),
        text_option("--layer", "NAME|N", "Only cut out this layer, without running anything",
                    layer_)};
    add_replay_options(options, job_, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    check_replay_options(job_, supervision_, layer_.empty() ? nullptr : "with --layer");
    output_.check_with_output(target_, files_of(job_));
    job_.details = output_.wants_details();
    if (const std::string words = tuning_words(job_.replay.run); !words.empty())
      job_.notes.push_back("it ran with" + words);
    PendingFile bundle(target_, force_);
    job_.output = bundle.path();
    const Report report = reduce();
    if (!report.reduction) {
      static_cast<void>(output_.write(report, "Nothing was written.\n"));
      return kExitIncomplete;
    }
    bundle.publish();
    const Reduction& reduction = *report.reduction;
    const std::string runs = reduction.checked ? " after " + count_text(reduction.runs, "run") : "";
    static_cast<void>(output_.write(
        report,
        text("Wrote {} ({}, {}){}\n{}{}", target_.string(),
             count_text(std::ssize(report.layers), "layer"), size_text(reduction.bytes), runs,
             privacy_text(reduction.real), step_after_reduce(target_, job_, supervision_))));
    return 0;
  }

 private:
  Report reduce() {
    const Terminal terminal(supervision_);
    if (!layer_.empty())
      return supervise_cut(job_, find_layer(job_.input, layer_, supervision_), supervision_);
    const PendingFile scratch(target_, true);
    return supervise_reduction(job_, supervision_, scratch.path());
  }

  Job job_;
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  std::string layer_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> reduce_command() { return std::make_unique<ReduceCommand>(); }

}  // namespace firstdiff::cli
