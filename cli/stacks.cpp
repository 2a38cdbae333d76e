// firstdiff stacks
#include "capture/stacks/discovery.h"
#include "cli/report_output.h"
#include "cli/terminal.h"
#include "tools/bisect/stacks_json.h"
#include "tools/bisect/stacks_text.h"

namespace firstdiff::cli {
namespace {

class StacksCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "stacks"; }
  [[nodiscard]] std::string summary() const override {
    return "List the CUDA stacks that are installed, and what each would really load";
  }
  [[nodiscard]] std::string exit_codes() const override { return "0, even if a stack is unusable"; }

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
    const std::vector<StackSurvey> surveys = survey_all(places());
    output_.write(render_stacks_text(surveys, files_), [&] { return render_stacks_json(surveys); });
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

  static std::vector<StackSurvey> survey_all(const std::vector<StackPlace>& places) {
    Supervision supervision;
    const Terminal terminal(supervision);
    std::vector<StackSurvey> surveys;
    for (const StackPlace& place : places) {
      const std::string name = place.folders.empty() ? place.python : place.folders[0].string();
      surveys.push_back(
          supervise_survey(name.empty() ? "(without --stack)" : name, place, supervision));
    }
    return surveys;
  }

  std::vector<std::string> named_;
  bool files_ = false;
  ReportOutput output_;
};

}  // namespace

std::unique_ptr<Command> stacks_command() { return std::make_unique<StacksCommand>(); }

}  // namespace firstdiff::cli
