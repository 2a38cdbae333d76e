#include "tools/bisect/journal.h"

#include <fstream>

#include "capture/stacks/cache.h"
#include "formats/core/json_fields.h"

namespace firstdiff {

BOOST_DESCRIBE_STRUCT(StackResult, (),
                      (name, versions, status, verdict, layer, tensor, index, note, mixture,
                       substituted))

using JournalLine = std::map<std::string, StackResult>;

Journal::Journal(const std::string& identity)
    : path_(cache_folder() / "bisections" / (cache_key(identity) + ".jsonl")) {
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    try {
      earlier_.merge(from_json_value<JournalLine>(parse_json_text(line, "a line")));
    } catch (const Error&) {
      continue;  // It was cut off, and that stack runs again.
    }
  }
}

const StackResult* Journal::find(const std::string& key) const {
  const auto found = earlier_.find(key);
  return found == earlier_.end() ? nullptr : &found->second;
}

bool Journal::add(const std::string& key, const StackResult& result) {
  std::error_code ignored;
  create_directories(path_.parent_path(), ignored);
  std::ofstream file(path_, std::ios::app);
  file << '\n' << to_json_value(JournalLine{{key, result}}).dump() << std::flush;
  return file.good();
}

void Journal::remove() const {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

}  // namespace firstdiff
