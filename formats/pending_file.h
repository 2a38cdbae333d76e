// A file that appears under its name only when it is complete.
#pragma once

#include <filesystem>

namespace firstdiff {

class PendingFile {
 public:
  /// Creates an empty, hidden file beside `target`. Throws if that folder cannot be written, or if
  /// `target` exists and `replace` is false (the message then mentions --force).
  PendingFile(std::filesystem::path target, bool replace);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes the file unless it was published.
  ~PendingFile();

  /// Where to write.
  [[nodiscard]] const std::filesystem::path& path() const { return temporary_; }

  /// Moves the file to its name in one step. Without `replace` it still refuses to overwrite.
  void publish();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  bool replace_;
  bool published_ = false;
};

}  // namespace firstdiff
