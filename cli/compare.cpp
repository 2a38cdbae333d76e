// firstdiff compare
#include "cli/next_step.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"
#include "tools/matrix/cell.h"

namespace firstdiff::cli {
namespace {

class CompareCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "compare"; }
  [[nodiscard]] std::string summary() const override {
    return "Replay a bundle here, or compare two, and name the first layer and element that "
           "diverge";
  }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The capture side", job_.input, Option::Kind::kRequired),
        text_option("OTHER", "", "A bundle to stand for the replay side", job_.other),
        enum_option<Judge>("--judge", "replay: a fault of the capture side does not count",
                           job_.replay.judge)};
    add_replay_options(options, job_, supervision_);
    add_tolerance_options(options, job_.replay.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    output_.check(files_of(job_));
    job_.details = output_.wants_details();
    job_.task = job_.other.empty() ? Task::kReplay : Task::kCompareBundles;
    check_replay_options(job_, supervision_,
                         job_.other.empty() ? nullptr : "when two bundles are compared");
    Report report = supervise_on_terminal(job_, supervision_);
    if (const std::string words = telling_words(job_, supervision_); !words.empty())
      report.notes.push_back(text("{}{}", kRanWith, words));
    return output_.write(report, next_step(report, job_, supervision_));
  }

 private:
  Job job_;
  Supervision supervision_;
  ReportOutput output_;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace firstdiff::cli
