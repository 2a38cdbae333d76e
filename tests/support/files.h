// Scratch files, and assertions on error messages.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace firstdiff {
struct Report;
}

namespace firstdiff::testing {

/// A new folder that is removed with its contents at the end of the test.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

  /// Creates the file and the folders above it.
  std::filesystem::path write(const std::string& name, std::string_view contents);

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

::testing::AssertionResult mentions(const std::string& message,
                                    std::initializer_list<std::string_view> words);

/// Succeeds if `action` throws an Error whose message holds all the words.
::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string_view> words);

/// The JSON report, whole.
std::string render_json(const Report& report);

}  // namespace firstdiff::testing
