// The results of a bisection so far, on disk, so that an interrupted one can go on.
#pragma once

#include <filesystem>

#include "tools/bisect/bisection.h"

namespace firstdiff {

class Journal {
 public:
  /// `identity` is all that the results depend on, apart from the stacks.
  explicit Journal(const std::string& identity);

  /// The stack's result from an interrupted bisection, or null.
  [[nodiscard]] const StackResult* find(const std::string& key) const;

  /// False if it could not be written.
  bool add(const std::string& key, const StackResult& result);

  /// A finished bisection leaves nothing, so that the next one tries everything afresh.
  void remove() const;

 private:
  std::filesystem::path path_;
  std::map<std::string, StackResult> earlier_;
};

}  // namespace firstdiff
