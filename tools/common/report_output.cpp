#include "tools/common/report_output.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <fstream>
#include <iostream>

#include "base/pending_file.h"
#include "formats/arrays/overwriting.h"

namespace firstdiff {
namespace {

using ReportWriter = std::function<void(std::ostream&)>;

struct Rendering {
  std::filesystem::path target;  ///< Empty if it was not asked for.
  ReportWriter write;
};

ReportWriter writer_of(std::function<std::string()> render) {
  return [render = std::move(render)](std::ostream& stream) { stream << render(); };
}

void write_all(std::ostream& stream, const ReportWriter& write, const std::string& name) {
  if (stream) write(stream);
  if (!stream.flush()) fail("cannot write the report to {}: {}", name, system_error_text(errno));
}

/// Pipes, devices, open descriptors and files in a read-only folder cannot be replaced.
bool is_written_in_place(const std::filesystem::path& target) {
  std::error_code ignored;
  if (!exists(target, ignored)) return false;
  const std::string name = absolute(target).lexically_normal().string();
  return !is_regular_file(target, ignored) || name.starts_with("/dev/std") ||
         name.starts_with("/dev/fd/") || name.starts_with("/proc/") ||
         access(canonical(target, ignored).parent_path().c_str(), W_OK) != 0;
}

void require_writable(const char* option, const std::filesystem::path& target) {
  std::error_code ignored;
  if (is_directory(target, ignored)) fail("{} {} is a folder", option, target.string());
  const std::filesystem::path tested =
      exists(target, ignored) ? target : absolute(target).parent_path();
  if (access(tested.c_str(), W_OK) != 0)
    fail("cannot write the report to {}: {}", target.string(), system_error_text(errno));
  if (!is_written_in_place(target)) const PendingFile trial(target, true);
}

void write_in_place(const std::filesystem::path& target, const ReportWriter& write) {
  try {
    std::ofstream file(target, std::ios::binary);
    write_all(file, write, target.string());
  } catch (...) {
    std::error_code ignored;
    resize_file(target, 0, ignored);
    throw;
  }
}

/// The files get their final names only once all of them are complete.
void write_renderings(const std::string& text, const std::vector<Rendering>& renderings) {
  // A file-size limit is then an error from write(), with a message, instead of a death.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  if (std::ranges::count(renderings, "-", &Rendering::target) > 0) {
    std::cerr << text;
  } else {
    write_all(
        std::cout, [&](std::ostream& stream) { stream << text; }, "stdout");
  }
  std::deque<PendingFile> pending;
  for (const auto& [target, write] : renderings) {
    if (target.empty()) continue;
    if (target == "-") {
      write_all(std::cout, write, "stdout");
    } else if (is_written_in_place(target)) {
      write_in_place(target, write);
    } else {
      std::ofstream file(pending.emplace_back(target, true).path(), std::ios::binary);
      write_all(file, write, target.string());
    }
  }
  for (PendingFile& file : pending) file.publish();
}

}  // namespace

void ReportOutput::add_json_option(Options& options) {
  options.push_back(
      text_option("--json", "FILE|-",
                  "Also write the report as JSON (-: to stdout, with the text on stderr)", json_));
}

void ReportOutput::add_markdown_option(Options& options) {
  options.push_back(text_option("--markdown", "FILE|-",
                                "Also write a short report to paste into an issue", markdown_));
}

void ReportOutput::add_options(Options& options, bool with_fail_on) {
  add_json_option(options);
  add_markdown_option(options);
  options.push_back(text_option("--html", "FILE|-",
                                "Also write a page with charts of the errors, in one offline file",
                                html_));
  options.push_back(flag_option(
      "--all-layers", "List every layer and every note, in place of a summary", every_layer_));
  if (with_fail_on) {
    options.push_back(enum_option<FailOn>(
        "--fail-on",
        "The mildest verdict that exits with 1; bits is any difference (default: precision)",
        fail_on_));
  }
}

void ReportOutput::check(const std::vector<std::filesystem::path>& others) const {
  std::vector<std::filesystem::path> taken = others;
  const char* on_stdout = nullptr;
  for (const auto& [option, target] :
       {std::pair{"--json", json_}, {"--markdown", markdown_}, {"--html", html_}}) {
    if (target == "-") {
      if (on_stdout != nullptr)
        fail("{} and {} cannot both go to stdout; give one of them a file", on_stdout, option);
      on_stdout = option;
    } else if (!target.empty()) {
      require_distinct(target, taken);
      require_writable(option, target);
      require_replaceable_by_report(option, target);
      taken.push_back(target);
    }
  }
}

void ReportOutput::check_with_output(const std::filesystem::path& output,
                                     std::vector<std::filesystem::path> inputs) const {
  require_distinct(output, inputs);
  inputs.push_back(output);
  check(inputs);
}

std::vector<std::filesystem::path> ReportOutput::files() const {
  std::vector<std::filesystem::path> all{json_, markdown_, html_};
  std::erase(all, "-");
  return all;
}

void ReportOutput::write(const std::string& text, const std::function<std::string()>& json,
                         const std::function<std::string()>& markdown) const {
  write_renderings(text, {{json_, writer_of(json)}, {markdown_, writer_of(markdown)}});
}

void ReportOutput::write_contents(const std::string& text, const Recording& recording) const {
  write_renderings(text, {{json_, [&](std::ostream& to) { write_contents_json(to, recording); }}});
}

int ReportOutput::write(const Report& report, const std::string& closing,
                        const JsonMembers& more) const {
  write_renderings(render_text(report, every_layer_) + closing,
                   {{json_, [&](std::ostream& to) { write_json(to, report, more); }},
                    {markdown_, writer_of([&] { return render_markdown(report); })},
                    {html_, writer_of([&] { return render_html(report); })}});
  return exit_code(report, fail_on_);
}

}  // namespace firstdiff
