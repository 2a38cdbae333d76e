// firstdiff check
#include "cli/layer_choice.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"
#include "compare/report/explanation_text.h"

namespace firstdiff::cli {
namespace {

class CheckCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "check"; }
  [[nodiscard]] std::string summary() const override {
    return "Judge one bundle against the float64 referee, without running its layers";
  }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to judge", job_.input, Option::Kind::kRequired)};
    options.push_back(text_option("--explain", "LAYER",
                                  "Also show what each explanation of this layer's errors found",
                                  explained_));
    add_place_options(options, job_, supervision_);
    add_weights_option(options, job_);
    add_tolerance_options(options, job_.replay.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    output_.check(files_of(job_));
    job_.details = output_.wants_details();
    if (!explained_.empty())
      job_.explained = find_layer(job_.input, explained_, supervision_, "--explain");
    const Report report = supervise_on_terminal(job_, supervision_);
    return output_.write(report, render_explanation_text(report));
  }

 private:
  Job job_{.task = Task::kCheck};
  Supervision supervision_;
  ReportOutput output_;
  std::string explained_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace firstdiff::cli
