// firstdiff compare
#include "cli/next_step.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"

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
                           job_.replay.judge),
        flag_option("--chained",
                    "Let differences flow on, instead of continuing from the captured outputs",
                    job_.replay.chained),
        text_option(
            "--python", "EXE",
            "Replay a PyTorch bundle in this Python's environment (default: the one on the path)",
            job_.python.python),
        flag_option("--native",
                    "Replay a PyTorch bundle without PyTorch, to tell the library's fault from the "
                    "framework's",
                    job_.python.native),
        enum_option<Settings>("--settings",
                              "defaults: the precision that the libraries allow themselves",
                              job_.replay.settings)};
    add_place_options(options, job_, supervision_);
    add_run_options(options, job_, supervision_);
    add_tolerance_options(options, job_.replay.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    output_.check({job_.input, job_.other});
    job_.details = output_.wants_details();
    if (job_.python.native && !job_.python.python.empty())
      fail("give --python or --native, not both");
    job_.task = job_.other.empty() ? Task::kReplay : Task::kCompareBundles;
    if (job_.task == Task::kCompareBundles) refuse_replay_options();
    const Report report = supervise_on_terminal(job_, supervision_);
    return output_.write(report, next_step(report, job_, supervision_));
  }

 private:
  /// Ignoring these would pass off a comparison as one that was never made.
  void refuse_replay_options() const {
    const ReplayOptions& replay = job_.replay;
    const char* run_option = first_run_option(replay.run);
    const std::array<std::pair<const char*, bool>, 6> used{{
        {"--python", !job_.python.python.empty()},
        {"--native", job_.python.native},
        {"--stack", !supervision_.stacks.empty()},
        {"--precision", replay.precision.has_value()},
        {"--settings", replay.settings != Settings::kRecorded},
        {run_option, run_option != nullptr},
    }};
    for (const auto& [option, given] : used) {
      if (given)
        fail("{} is for a replay, and nothing is run when two bundles are compared", option);
    }
  }

  Job job_;
  Supervision supervision_;
  ReportOutput output_;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<CompareCommand>(); }

}  // namespace firstdiff::cli
