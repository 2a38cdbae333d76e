// firstdiff bisect
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"
#include "compare/report/render.h"
#include "tools/bisect/bisection_report.h"
#include "tools/bisect/bisector.h"
#include "tools/bisect/stacks_json.h"
#include "tools/matrix/shareable_results.h"

namespace firstdiff::cli {
namespace {

class BisectCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "bisect"; }
  [[nodiscard]] std::string summary() const override {
    return "Find the first stack on which a bundle fails, and the library that is to blame";
  }
  [[nodiscard]] std::string exit_codes() const override {
    return "0 with an answer; 125 if the stacks that ran are all good or all bad";
  }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "From a good stack or a bad one", job_.input,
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
    add_replay_options(options, job_, supervision_);
    add_tolerance_options(options, job_.replay.tolerance);
    output_.add_json_option(options);
    output_.add_markdown_option(options);
    return options;
  }

  int run() override {
    if (options_.stacks.size() < 2)
      fail("bisect needs two stacks or more, and got {}; `firstdiff stacks` lists those installed",
           options_.stacks.size());
    check_replay_options(job_, supervision_, nullptr);
    output_.check(files_of(job_, options_.stacks));
    const Bisection bisection = bisect();
    output_.write(
        render_bisection_text(bisection), [&] { return render_bisection_json(bisection); },
        [&] { return markdown_block(render_bisection_text(shareable_result(bisection))); });
    return options_.dry_run || !bisection.turns.empty() ? 0 : kExitIncomplete;
  }

 private:
  Bisection bisect() {
    Terminal terminal(supervision_);
    options_.say = [&](const std::string& line) { terminal.say(line); };
    return supervise_bisection(job_, supervision_, options_);
  }

  Job job_;
  Supervision supervision_;
  BisectOptions options_;
  ReportOutput output_;
};

}  // namespace

std::unique_ptr<Command> bisect_command() { return std::make_unique<BisectCommand>(); }

}  // namespace firstdiff::cli
