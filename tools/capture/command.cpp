// firstdiff capture
#include "tools/common/command.h"
#include "base/pending_file.h"
#include "formats/arrays/overwriting.h"
#include "formats/import/model/model.h"
#include "tools/capture/capture_task.h"
#include "tools/common/option_words.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"

namespace firstdiff {
namespace {

/// An option that splits NAME=VALUE into `to`. The name may hold '=' if the value is a shape.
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
  Options options() override {
    Options options{
        text_option("MODEL", "", "An .onnx or .json model", task_.model, Option::Kind::kRequired),
        text_option("-o,--output", "B.h5", "The bundle to write", target_, Option::Kind::kRequired),
        flag_option("--force", "Replace the bundle if it exists", force_),
        named_option("--input", "NAME=FILE.npy", "An input's values (default: generated)",
                     task_.inputs, [](const std::string& file) { return file; }),
        named_option("--shape", "NAME=16x3x224x224", "A generated input's shape", task_.shapes,
                     parse_shape),
        {"--seed", "N", "The seed of generated inputs and weights",
         [this](const std::string& typed) { task_.seed = parse_whole_number(typed, "--seed"); }},
        enum_option<Keep>(
            "--keep", "Every output (the default), or only hashes and samples of them", task_.keep),
        text_option(
            "--recorded", "FILE.npz",
            "Store and judge these outputs of another runtime, by tensor name, in place of a run",
            task_.recorded),
        text_option("--recorded-by", "NAME", "The name of that runtime, for reports",
                    task_.recorded_by)};
    add_place_options(options, task_.device, supervision_);
    add_run_options(options, task_.precision, task_.run_options, supervision_);
    output_.add_options(options, false);
    return options;
  }

  int run() override {
    const char* run_option = first_run_option(task_.run_options);
    if (run_option != nullptr && !task_.recorded.empty())
      fail("{} is for a run, and nothing is run with --recorded", run_option);
    if (!task_.recorded_by.empty() && task_.recorded.empty())
      fail("--recorded-by needs --recorded");
    std::vector<std::filesystem::path> read{task_.model, task_.recorded};
    for (const auto& [name, file] : task_.inputs) read.push_back(file);
    output_.check_with_output(target_, with_files_below(std::move(read), ".npy"));
    task_.targets = output_.files();
    task_.targets.push_back(target_);
    task_.details = output_.wants_details();

    PendingFile bundle(target_, force_);
    task_.output = bundle.path();
    const Report report =
        on_terminal(supervision_, [&] { return supervise_capture(task_, supervision_); });
    const auto bytes = static_cast<int64_t>(file_size(bundle.path()));
    bundle.publish();
    static_cast<void>(output_.write(report, text("Wrote {} ({}, {})\n", target_.string(),
                                                 name_of(task_.keep), size_text(bytes)) +
                                                step_after_capture(report)));
    return 0;
  }

 private:
  [[nodiscard]] std::string step_after_capture(const Report& report) const {
    if (first_divergence(report) == nullptr) return "";
    if (!task_.recorded.empty()) return text("Next: firstdiff {}\n", pack_words(target_));
    if (report.stopped_by == NoteKind::kCorruptTransfer) return "Next: firstdiff doctor\n";
    ReplayTask replay{.device = task_.device};
    replay.options.run = task_.run_options;
    return text("Next: firstdiff {}{}\n", reduce_words(target_), place_words(replay, supervision_));
  }

  CaptureTask task_;
  Supervision supervision_;
  ReportOutput output_;
  std::filesystem::path target_;
  bool force_ = false;
};

}  // namespace

Tool capture_tool() {
  return {
      .name = "capture",
      .summary = "Run a model, judge each layer, and save inputs, weights and outputs in a bundle",
      .exit_codes = "0 once the bundle is written, whatever was found",
      .command = make_command<CaptureCommand>,
      .tasks = {task_entry<CaptureTask>()}};
}

}  // namespace firstdiff
