// firstdiff reduce
#include "tools/common/command.h"
#include "base/pending_file.h"
#include "capture/pytorch/fork_server.h"
#include "compare/report/json_stream.h"
#include "compare/result/first_nan.h"
#include "tools/common/option_words.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/inspect/layer_choice.h"
#include "tools/reduce/reducer.h"
#include "tools/reduce/tasks.h"

namespace firstdiff {
namespace {

class ReduceCommand final : public Command {
 public:
  Options options() override {
    Options options{text_option("BUNDLE", "", "The bundle to reduce", request_.replay.bundle.path,
                                Option::Kind::kRequired),
                    text_option("-o,--output", "SMALL.h5", "The bundle to write", target_,
                                Option::Kind::kRequired),
                    flag_option("--force", "Replace it if it exists", force_),
                    text_option("--layer", "NAME|N",
                                "Only cut out this layer, without running anything", layer_)};
    add_replay_options(options, request_.replay, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    check_replay_options(request_.replay, supervision_, layer_.empty() ? nullptr : "with --layer");
    output_.check_with_output(target_, files_of(request_.replay));
    request_.replay.details = output_.wants_details();
    if (const std::string words = tuning_words(request_.replay.options.run); !words.empty())
      request_.notes.push_back("it ran with" + words);
    PendingFile bundle(target_, force_);
    request_.output = bundle.path();
    const auto [report, made] = reduce();
    if (!made) {
      static_cast<void>(
          output_.write(report, "Nothing was written.\n" + step_without_reduction(report)));
      return kExitIncomplete;
    }
    bundle.publish();
    const Reduction& reduction = *made;
    const std::string runs = reduction.checked ? " after " + count_text(reduction.runs, "run") : "";
    const std::string closing =
        text("Wrote {} ({}, {}){}\n{}Next: firstdiff {}{}\n", target_.string(),
             count_text(std::ssize(report.layers), "layer"), size_text(reduction.bytes), runs,
             privacy_text(reduction.private_data), pack_words(target_),
             place_words(request_.replay, supervision_));
    static_cast<void>(output_.write(report, closing, [&](JsonStream& json) {
      json.members({{"reduction", reduction_json(reduction)}});
    }));
    return 0;
  }

 private:
  /// A NaN, an error or a fault that did not come back can still be reported, in the whole bundle.
  [[nodiscard]] std::string step_without_reduction(const Report& report) const {
    if (overall_verdict(report) <= Verdict::kRounding && !first_nan(report)) return "";
    return text("Next: firstdiff {}{}\n", pack_words(request_.replay.bundle.path),
                replay_words(request_.replay, supervision_));
  }

  ReduceResult reduce() {
    const Terminal terminal(supervision_);
    if (!layer_.empty())
      return supervise_cut(request_, find_layer(request_.replay.bundle.path, layer_, supervision_),
                           supervision_);
    const PendingFile operands(target_, true);
    const PendingFile cut(target_, true);
    return supervise_reduction(request_, supervision_, {operands.path(), cut.path()});
  }

  ReduceRequest request_;
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  std::string layer_;
  bool force_ = false;
};

}  // namespace

Tool reduce_tool() {
  return {.name = "reduce",
          .summary =
              "Cut a bundle to the layer that fails here, and shrink that while the fault persists",
          .exit_codes = "0 once the bundle is written; 125 if no fault shows here",
          .command = make_command<ReduceCommand>,
          .tasks = {task_entry<TryCaseTask>(), task_entry<CaptureCaseTask>(),
                    task_entry<RecomputeTask>(), task_entry<CutLayerTask>(),
                    task_entry<CutRegionTask>(), task_entry<pytorch::ForkServerTask>()}};
}

}  // namespace firstdiff
