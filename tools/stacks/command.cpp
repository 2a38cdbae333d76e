// firstdiff stacks
#include "tools/common/command.h"
#include "capture/stacks/discovery.h"
#include "tools/common/report_output.h"
#include "tools/common/terminal.h"
#include "tools/stacks/gpu_list.h"
#include "tools/stacks/stacks_report.h"

namespace firstdiff {
namespace {

class StacksCommand final : public Command {
 public:
  Options options() override {
    Options options{
        {"DIR", "",
         "A stack, a folder with stacks below it, or a Python (default: the usual places)",
         [this](const std::string& typed) { named_.push_back(typed); }, Option::Kind::kRepeated},
        flag_option("--files", "Also list the files that were loaded", files_)};
    output_.add_json_option(options);
    return options;
  }

  int run() override {
    output_.check({named_.begin(), named_.end()});
    const std::vector<InspectedStack> inspected = inspect_all(places());
    output_.write(render_stacks_text(inspected, files_),
                  [&] { return render_stacks_json(inspected); });
    return 0;
  }

 private:
  [[nodiscard]] std::vector<StackPlace> places() const {
    std::vector<StackPlace> places;
    const auto add = [&](const std::vector<std::filesystem::path>& folders) {
      for (const std::filesystem::path& folder : folders) places.push_back({{folder}});
    };
    if (named_.empty()) {
      places.emplace_back();
      add(installed_stacks());
    }
    for (const std::string& typed : named_) {
      std::error_code ignored;
      if (std::filesystem::is_directory(typed, ignored)) {
        const std::vector<std::filesystem::path> found = stacks_under(typed);
        add(found.empty() ? std::vector<std::filesystem::path>{typed} : found);
      } else if (is_program(typed)) {
        places.push_back({.python = typed});
      } else {
        fail("'{}' is no folder, and no program that can be run", typed);
      }
    }
    return places;
  }

  static std::vector<InspectedStack> inspect_all(const std::vector<StackPlace>& places) {
    Supervision supervision;
    const Terminal terminal(supervision);
    std::vector<InspectedStack> inspected;
    for (const StackPlace& place : places) {
      const std::string name = place.folders.empty() ? place.python : place.folders[0].string();
      inspected.push_back(
          inspect_stack(name.empty() ? "(without --stack)" : name, place, supervision));
    }
    return inspected;
  }

  std::vector<std::string> named_;
  bool files_ = false;
  ReportOutput output_;
};

}  // namespace

Tool stacks_tool() {
  return {.name = "stacks",
          .summary = "List the CUDA stacks that are installed, and what each would really load",
          .exit_codes = "0, even if a stack is unusable",
          .command = make_command<StacksCommand>,
          .tasks = {task_entry<LoadStackTask>(), task_entry<ListGpusTask>()}};
}

}  // namespace firstdiff
