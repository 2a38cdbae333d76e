// firstdiff capture
#include "base/pending_file.h"
#include "cli/report_output.h"
#include "cli/run_flags.h"
#include "cli/terminal.h"

namespace firstdiff::cli {
namespace {

/// Splits NAME=VALUE into `to`. A name may hold '=' where its value cannot.
template <class Value, class Parse>
Option named_option(const std::string& option, const std::string& form, std::string help,
                    std::map<std::string, Value>& to, Parse parse) {
  return {option, form, std::move(help),
          [=, &to](const std::string& typed) {
            const size_t sign = std::is_same_v<Value, Shape> ? typed.rfind('=') : typed.find('=');
            if (sign == std::string::npos || sign == 0 || sign + 1 == typed.size()) {
              fail("{} is '{}'; expected {}", option, typed, form);
            }
            if (!to.emplace(typed.substr(0, sign), parse(typed.substr(sign + 1))).second) {
              fail("{} names '{}' twice", option, typed.substr(0, sign));
            }
          },
          Option::Kind::kRepeated};
}

class CaptureCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "capture"; }
  [[nodiscard]] std::string summary() const override {
    return "Run a model, judge each layer, and save inputs, weights and outputs in a bundle";
  }
  [[nodiscard]] std::string exit_codes() const override {
    return "0 once the bundle is written, whatever was found";
  }

  Options options() override {
    Options options{
        text_option("MODEL", "", "An .onnx or .json model", job_.input, Option::Kind::kRequired),
        text_option("-o,--output", "B.h5", "The bundle to write", target_, Option::Kind::kRequired),
        flag_option("--force", "Replace the bundle if it exists", force_),
        named_option("--input", "NAME=FILE.npy", "An input's values (default: generated)",
                     job_.inputs, [](const std::string& file) { return file; }),
        named_option("--shape", "NAME=16x3x224x224", "A generated input's shape", job_.shapes,
                     parse_shape),
        {"--seed", "N", "The seed of generated inputs and weights",
         [this](const std::string& typed) { job_.seed = parse_whole_number(typed, "--seed"); }},
        enum_option<Keep>("--keep", "Every output (the default), or digests and samples of them",
                          job_.keep),
        text_option(
            "--recorded", "FILE.npz",
            "Store and judge these outputs of another runtime, by tensor name, in place of a run",
            job_.other)};
    add_place_options(options, job_, supervision_);
    add_run_options(options, job_, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    const char* run_option = first_run_option(job_.replay.run);
    if (run_option != nullptr && !job_.other.empty())
      fail("{} is for a run, and nothing is run with --recorded", run_option);
    output_.check_with_output(target_, files_of(job_));
    job_.targets = output_.files();
    job_.targets.push_back(target_);
    job_.details = output_.wants_details();

    PendingFile bundle(target_, force_);
    job_.output = bundle.path();
    const Report report = supervise_on_terminal(job_, supervision_);
    const auto bytes = static_cast<int64_t>(file_size(bundle.path()));
    bundle.publish();
    static_cast<void>(output_.write(report, text("Wrote {} ({}, {})\n", target_.string(),
                                                 name_of(job_.keep), size_text(bytes))));
    return 0;
  }

 private:
  Job job_{.task = Task::kCapture};
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> capture_command() { return std::make_unique<CaptureCommand>(); }

}  // namespace firstdiff::cli
