#include "formats/arrays/overwriting.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "formats/core/bytes.h"

namespace firstdiff {
namespace {

/// Resolves every link, even one to a file that does not exist yet.
std::filesystem::path resolved_path(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path end = absolute(path);
  std::error_code error;
  for (int links = 0; links < kMostLinks && is_symlink(end, error); ++links)
    end = end.parent_path() / read_symlink(end, error);
  const std::filesystem::path resolved = weakly_canonical(end, error);
  return error ? end.lexically_normal() : resolved;
}

/// Whether a key "schema" has a number, as in every JSON report and in no model.
bool has_schema_number(std::string_view json) {
  constexpr std::string_view kKey = "\"schema\":";
  const size_t key = json.find(kKey);
  if (key == std::string_view::npos) return false;
  const size_t value = json.find_first_not_of(' ', key + kKey.size());
  return value != std::string_view::npos && json[value] >= '0' && json[value] <= '9';
}

/// The file is not parsed, because a model with a syntax error is worth keeping too.
bool looks_like_json_model(const Array& bytes, const std::string& head) {
  constexpr int64_t kLargestModel = 64 << 20;
  const size_t first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string::npos || (head[first] != '{' && head[first] != '/') ||
      has_schema_number(head))
    return false;
  const std::string all = read_text(bytes, 0, kLargestModel);
  return all.find("\"layers\"") != std::string::npos && !has_schema_number(all);
}

/// Names the kind of file for an error, or returns null if a report may replace it.
const char* protected_file_kind(const std::filesystem::path& file) {
  const ArrayPtr bytes = file_bytes(file);
  const std::string head = read_text(*bytes, 0, 4096);
  const auto is_binary = [](unsigned char byte) {
    return byte < ' ' && std::isspace(byte) == 0 && byte != '\x1b';
  };
  if (head.empty()) return nullptr;
  if (std::ranges::any_of(head, is_binary)) return "a bundle or other data";
  if (head.starts_with("#!") || resolved_path(file).extension() == ".py") return "a script";
  return looks_like_json_model(*bytes, head) ? "a JSON model" : nullptr;
}

}  // namespace

void require_distinct(const std::filesystem::path& output,
                      const std::vector<std::filesystem::path>& others) {
  if (output.empty()) return;
  const std::filesystem::path resolved = resolved_path(output);
  std::error_code ignored;
  for (const std::filesystem::path& other : others) {
    if (other.empty()) continue;
    if (equivalent(output, other, ignored) || resolved == resolved_path(other)) {
      fail("{} is named twice, and writing it would destroy it; choose another output",
           output.string());
    }
  }
}

std::vector<std::filesystem::path> with_files_below(std::vector<std::filesystem::path> paths,
                                                    const char* extension) {
  for (size_t i = paths.size(); i-- > 0;) {
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator entry(paths[i], error), end;
         !error && entry != end; entry.increment(error)) {
      if (entry->path().extension() == extension) paths.push_back(entry->path());
    }
  }
  return paths;
}

void require_replaceable_by_report(const char* option, const std::filesystem::path& report) {
  if (std::error_code ignored; !is_regular_file(report, ignored)) return;
  if (const char* lost = protected_file_kind(report)) {
    fail(
        "{0} {1} would replace {2} with the report. {0} takes the report's own name, or - for "
        "stdout",
        option, report.string(), lost);
  }
}

}  // namespace firstdiff
