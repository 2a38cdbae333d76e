// Where a report goes.
#pragma once

#include <filesystem>
#include <vector>

#include "compare/report/render.h"
#include "compare/result/verdict.h"
#include "tools/common/command.h"

namespace firstdiff {

class ReportOutput {
 public:
  void add_json_option(Options& options);
  void add_markdown_option(Options& options);
  void add_options(Options& options, bool with_fail_on);

  /// Call this before the work. It throws if a report's file cannot be written, holds data, or is
  /// also another report's file or one of `others`.
  void check(const std::vector<std::filesystem::path>& others) const;

  /// Like check(), for a command that also writes `output`, which must not be among `inputs`.
  void check_with_output(const std::filesystem::path& output,
                         std::vector<std::filesystem::path> inputs) const;

  [[nodiscard]] std::vector<std::filesystem::path> files() const;

  /// Whether a report needs what only the HTML page shows.
  [[nodiscard]] bool wants_details() const { return !html_.empty(); }

  /// The text goes to stdout, or to stderr if the JSON takes stdout.
  void write(const std::string& text, const std::function<std::string()>& json,
             const std::function<std::string()>& markdown = {}) const;

  /// Like write(), with the bundle's contents as the JSON.
  void write_contents(const std::string& text, const Recording& recording) const;

  /// Writes the text, then `closing`, and every form that was asked for. Returns the exit code.
  [[nodiscard]] int write(const Report& report, const std::string& closing = "",
                          const JsonMembers& more = {}) const;

 private:
  std::filesystem::path json_;
  std::filesystem::path markdown_;
  std::filesystem::path html_;
  bool every_layer_ = false;
  FailOn fail_on_ = FailOn::kPrecision;
};

}  // namespace firstdiff
