#include "tools/bisect/stacks_text.h"

#include <sstream>

#include "base/text.h"
#include "compare/report/inert.h"
#include "compare/report/words.h"

namespace firstdiff {

std::string render_stacks_text(const std::vector<StackSurvey>& surveys, bool files) {
  std::vector<std::vector<std::string>> rows;
  for (const StackSurvey& survey : surveys) {
    std::vector<std::string>& row = rows.emplace_back(1, survey.name);
    for (const char* name : {"cuDNN", "cuBLAS", "PyTorch"}) {
      const std::string version = library_version(survey.loaded, name);
      if (!version.empty()) row.push_back(text("{} {}", name, version));
    }
    if (!survey.problem.empty()) row.emplace_back("unusable");
    if (survey.mixed) row.emplace_back("MIXED");
  }
  std::istringstream table(table_text(rows, ""));
  std::string lines;
  for (const StackSurvey& survey : surveys) {
    std::string row;
    std::getline(table, row);
    lines += row + "\n";
    if (!survey.problem.empty()) lines += "    " + inert(survey.problem) + "\n";
    for (const std::string& warning : survey.loaded.warnings)
      lines += "    " + inert(warning) + "\n";
    for (const LibraryFile& library : survey.loaded.libraries) {
      if (files) lines += "    " + inert(library.path) + "\n";
    }
  }
  return lines;
}

}  // namespace firstdiff
