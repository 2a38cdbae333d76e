#include "tools/stacks/stacks_report.h"

#include <sstream>

#include "base/text.h"
#include "compare/report/json_parts.h"
#include "compare/report/sanitized.h"
#include "compare/report/words.h"

namespace firstdiff {

std::string render_stacks_text(const std::vector<InspectedStack>& all, bool files) {
  std::vector<std::vector<std::string>> rows;
  for (const InspectedStack& stack : all) {
    std::vector<std::string>& row = rows.emplace_back(1, stack.name);
    for (const char* name : {"cuDNN", "cuBLAS", "PyTorch"}) {
      const std::string version = library_version(stack.loaded, name);
      if (!version.empty()) row.push_back(text("{} {}", name, version));
    }
    if (!stack.problem.empty()) row.emplace_back("unusable");
    if (stack.mixed) row.emplace_back("MIXED");
  }
  std::istringstream table(table_text(rows, ""));
  std::string lines;
  for (const InspectedStack& stack : all) {
    std::string row;
    std::getline(table, row);
    lines += row + "\n";
    if (!stack.problem.empty()) lines += "    " + sanitized(stack.problem) + "\n";
    for (const std::string& warning : sentences_of(stack.loaded.warnings))
      lines += "    " + sanitized(warning) + "\n";
    for (const LibraryFile& library : stack.loaded.libraries) {
      if (files) lines += "    " + sanitized(library.path) + "\n";
    }
  }
  return lines;
}

std::string render_stacks_json(const std::vector<InspectedStack>& all) {
  Object stacks = Object::array();
  for (const InspectedStack& stack : all) {
    stacks.push_back({{"name", stack.name},
                      {"usable", stack.problem.empty()},
                      {"problem", word_or_null(stack.problem)},
                      {"mixed", stack.mixed},
                      {"libraries", libraries_json(stack.loaded)},
                      {"properties", stack.loaded.properties},
                      {"warnings", sentences_of(stack.loaded.warnings)}});
  }
  return dumped({{"schema", kSchema}, {"command", "stacks"}, {"stacks", stacks}});
}

}  // namespace firstdiff
