#include "formats/overwriting.h"

#include <algorithm>
#include <cctype>

#include "formats/arrays/bytes.h"
#include "formats/error.h"

namespace firstdiff {
namespace {

/// With the links resolved, even those to a file that does not exist yet.
std::filesystem::path resolved_path(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::filesystem::path end = absolute(path);
  std::error_code error;
  for (int links = 0; links < kMostLinks && is_symlink(end, error); ++links)
    end = end.parent_path() / read_symlink(end, error);
  const std::filesystem::path resolved = weakly_canonical(end, error);
  return error ? end.lexically_normal() : resolved;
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
  const auto is_binary = [](unsigned char byte) {
    return byte < ' ' && std::isspace(byte) == 0 && byte != '\x1b';
  };
  if (std::ranges::any_of(read_text(*file_bytes(report), 0, 4096), is_binary)) {
    fail(
        "{0} {1} would replace a bundle or other data with the report. {0} takes the report's own "
        "name, or - for stdout",
        option, report.string());
  }
}

}  // namespace firstdiff
