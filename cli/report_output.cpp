#include "cli/report_output.h"

#include <unistd.h>

#include <fstream>
#include <iostream>

#include "compare/report/render.h"
#include "formats/descriptor.h"

namespace firstdiff::cli {
namespace {

void write_all(std::ostream& stream, const std::string& contents, const std::string& name) {
  if (!(stream << contents << std::flush))
    fail("cannot write the report to {}: {}", name, system_error_text(errno));
}

}  // namespace

void require_distinct(const std::filesystem::path& output,
                      const std::vector<std::filesystem::path>& inputs) {
  std::error_code ignored;
  for (const std::filesystem::path& input : inputs) {
    if (input.empty()) continue;
    if (std::filesystem::equivalent(output, input, ignored) ||
        absolute(output).lexically_normal() == absolute(input).lexically_normal()) {
      fail("{} is named twice, and writing it would destroy it; choose another output",
           output.string());
    }
  }
}

void ReportOutput::add_json_option(Options& options) {
  options.push_back(
      text_option("--json", "FILE|-",
                  "Also write the report as JSON (-: to stdout, with the text on stderr)", json_));
}

void ReportOutput::add_options(Options& options, bool with_fail_on) {
  add_json_option(options);
  options.push_back(
      flag_option("--all-layers", "Give every layer a line of its own", every_layer_));
  if (with_fail_on) {
    options.push_back(enum_option<FailOn>(
        "--fail-on", "The least finding that exits 1 (default: precision)", fail_on_));
  }
}

void ReportOutput::check(const std::vector<std::filesystem::path>& others) const {
  if (json_.empty() || json_ == "-") return;
  require_distinct(json_, others);
  std::error_code ignored;
  if (is_directory(json_, ignored)) fail("--json {} is a folder", json_.string());
  const std::filesystem::path tested =
      exists(json_, ignored) ? json_ : absolute(json_).parent_path();
  if (access(tested.c_str(), W_OK) != 0)
    fail("cannot write the report to {}: {}", json_.string(), system_error_text(errno));
}

void ReportOutput::write(const std::string& text, const std::function<std::string()>& json) const {
  if (json_ == "-") {
    std::cerr << text;
    write_all(std::cout, json(), "stdout");
    return;
  }
  write_all(std::cout, text, "stdout");
  if (json_.empty()) return;
  std::ofstream file(json_, std::ios::binary);
  write_all(file, json(), json_.string());
}

int ReportOutput::write(const Report& report, const std::string& closing) const {
  write(render_text(report, every_layer_) + closing, [&] { return render_json(report); });
  return exit_code(report, fail_on_);
}

}  // namespace firstdiff::cli
