// firstdiff inspect
#include "tools/common/command.h"
#include "base/pending_file.h"
#include "compare/report/render.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/inspect/inspect_task.h"

namespace firstdiff {
namespace {

class InspectCommand final : public Command {
 public:
  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to read", task_.bundle.path, Option::Kind::kRequired),
        text_option("--extract", "TENSOR", "Write this tensor to the file of -o", task_.tensor),
        text_option("-o,--output", "FILE.npy", "Where to extract", target_),
        flag_option("--force", "Replace that file if it exists", force_)};
    add_weights_option(options, task_.bundle);
    output_.add_json_option(options);
    return options;
  }

  int run() override {
    if (task_.tensor.empty() != target_.empty())
      fail("--extract TENSOR and -o FILE.npy go together");
    output_.check_with_output(target_, files_of({.bundle = task_.bundle}));
    std::optional<PendingFile> file;
    if (!target_.empty()) task_.output = file.emplace(target_, force_).path();
    Supervision supervision;
    const Recording recording =
        on_terminal(supervision, [&] { return supervise(task_, supervision); });
    if (file) file->publish();
    output_.write_contents(file ? "" : render_contents_text(recording), recording);
    return 0;
  }

 private:
  InspectTask task_;
  ReportOutput output_;
  std::filesystem::path target_;
  bool force_ = false;
};

}  // namespace

Tool inspect_tool() {
  return {.name = "inspect",
          .summary = "List what a bundle holds, or extract a tensor from it",
          .exit_codes = "0 once the bundle is read",
          .command = make_command<InspectCommand>,
          .tasks = {task_entry<InspectTask>()}};
}

}  // namespace firstdiff
