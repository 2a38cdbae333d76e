// firstdiff check
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"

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
    add_place_options(options, job_, supervision_);
    add_weights_option(options, job_);
    add_tolerance_options(options, job_.replay.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    output_.check(files_of(job_));
    job_.details = output_.wants_details();
    return output_.write(supervise_on_terminal(job_, supervision_));
  }

 private:
  Job job_{.task = Task::kCheck};
  Supervision supervision_;
  ReportOutput output_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace firstdiff::cli
