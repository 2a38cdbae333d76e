// firstdiff bisect
#include "tools/common/command.h"
#include "compare/report/render.h"
#include "tools/bisect/bisection_report.h"
#include "tools/bisect/bisector.h"
#include "tools/bisect/shareable_result.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"

namespace firstdiff {
namespace {

class BisectCommand final : public Command {
 public:
  Options options() override {
    Options options{
        text_option("BUNDLE", "", "From a good stack or a bad one", task_.bundle.path,
                    Option::Kind::kRequired),
        {"STACK", "",
         "Two or more, in any order: a folder, a Python, or package specs such as "
         "'nvidia-cudnn-cu13==9.14.*' (pip) and 'cudatoolkit=11.0 cudnn=8.0' (conda-forge)",
         [this](const std::string& typed) { options_.stacks.push_back(typed); },
         Option::Kind::kRepeated},
        flag_option("--all", "Try every stack, for a fault that comes and goes", options_.all),
        flag_option("--dry-run", "Only show the order, and what would be downloaded",
                    options_.dry_run),
        enum_option<FailOn>("--fail-on",
                            "The least finding that makes a stack bad (default: precision)",
                            options_.fail_on)};
    add_replay_options(options, task_, supervision_);
    add_tolerance_options(options, task_.options.tolerance);
    output_.add_json_option(options);
    output_.add_markdown_option(options);
    return options;
  }

  int run() override {
    if (options_.stacks.size() < 2)
      fail("bisect needs two stacks or more, and got {}; `firstdiff stacks` lists those installed",
           options_.stacks.size());
    check_replay_options(task_, supervision_, nullptr);
    output_.check(files_of(task_, options_.stacks));
    const Bisection bisection = on_terminal(
        supervision_, [&] { return supervise_bisection(task_, supervision_, options_); });
    output_.write(
        render_bisection_text(bisection), [&] { return render_bisection_json(bisection); },
        [&] { return markdown_block(render_bisection_text(shareable_result(bisection))); });
    return options_.dry_run || !bisection.transitions.empty() ? 0 : kExitIncomplete;
  }

 private:
  ReplayTask task_;
  Supervision supervision_;
  BisectOptions options_;
  ReportOutput output_;
};

}  // namespace

Tool bisect_tool() {
  return {
      .name = "bisect",
      .summary = "Find the first stack on which a bundle fails, and the library that is to blame",
      .exit_codes = "0 with an answer; 125 if the stacks that ran are all good or all bad",
      .command = make_command<BisectCommand>};
}

}  // namespace firstdiff
