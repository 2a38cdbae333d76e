// firstdiff inspect
#include "base/pending_file.h"
#include "cli/report_output.h"
#include "cli/terminal.h"
#include "compare/report/render.h"

namespace firstdiff::cli {
namespace {

class InspectCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "inspect"; }
  [[nodiscard]] std::string summary() const override {
    return "List what a bundle holds, or extract a tensor from it";
  }
  [[nodiscard]] std::string exit_codes() const override { return "0 once the bundle is read"; }

  Options options() override {
    Options options{
        text_option("BUNDLE", "", "The bundle to read", job_.input, Option::Kind::kRequired),
        text_option("--extract", "TENSOR", "Write this tensor to the file of -o", job_.tensor),
        text_option("-o,--output", "FILE.npy", "Where to extract", target_),
        flag_option("--force", "Replace that file if it exists", force_)};
    output_.add_json_option(options);
    return options;
  }

  int run() override {
    if (job_.tensor.empty() != target_.empty())
      fail("--extract TENSOR and -o FILE.npy go together");
    output_.check_with_output(target_, {job_.input});
    std::optional<PendingFile> file;
    if (!target_.empty()) job_.output = file.emplace(target_, force_).path();
    const Recording recording = read();
    if (file) file->publish();
    output_.write_contents(file ? "" : render_contents_text(recording), recording);
    return 0;
  }

 private:
  [[nodiscard]] Recording read() const {
    Supervision supervision;
    const Terminal terminal(supervision);
    return supervise_inspection(job_, supervision);
  }

  Job job_{.task = Task::kInspect};
  ReportOutput output_;
  std::filesystem::path target_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<InspectCommand>(); }

}  // namespace firstdiff::cli
