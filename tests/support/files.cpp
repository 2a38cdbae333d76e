#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "compare/report/render.h"

namespace firstdiff::testing {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "firstdiff-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail("cannot create {}", name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path ScratchFolder::write(const std::string& name, std::string_view contents) {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << contents;
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

::testing::AssertionResult mentions(const std::string& message,
                                    std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (message.find(word) == std::string::npos) {
      return ::testing::AssertionFailure() << "'" << word << "' is not in: " << message;
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const Error& error) {
    return mentions(error.what(), words);
  }
  return ::testing::AssertionFailure() << "no error was thrown";
}

std::string render_json(const Report& report) {
  std::ostringstream stream;
  write_json(stream, report);
  return stream.str();
}

}  // namespace firstdiff::testing
