// A file that appears under its name only when it is complete.
#pragma once

#include <filesystem>

#include "base/descriptor.h"

namespace firstdiff {

class PendingFile {
 public:
  /// Creates an empty file in the folder of `target`. It has no name where the file system allows
  /// that, so that even a killed process leaves nothing behind; elsewhere it is hidden. Throws if
  /// the folder cannot be written, or if `target` exists and `replace` is false (the message then
  /// mentions --force).
  PendingFile(std::filesystem::path target, bool replace);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes the file unless it was published.
  ~PendingFile();

  /// Where this process or a child can write. Open it as it is: it may lie under /proc, so it
  /// cannot be resolved, renamed or replaced.
  [[nodiscard]] const std::filesystem::path& path() const { return temporary_; }

  [[nodiscard]] int64_t size() const;

  /// Moves the file to its name in one step. Without `replace` it still refuses to overwrite.
  void publish();

  /// For when publish() has failed, and the work cannot be done again. Saves the file under a new
  /// name beside the target; or else in a new private folder, in the nearest one above that still
  /// exists or in the temporary one. Returns where.
  std::filesystem::path rescue();

 private:
  void check_target();
  bool create_nameless();
  [[nodiscard]] bool save_as(const std::filesystem::path& other) const;
  [[noreturn]] void fail_to_write(int code) const;

  std::filesystem::path target_;
  /// The hidden name. A nameless file has it only during publish().
  std::filesystem::path hidden_;
  std::filesystem::path temporary_;  ///< `hidden_`, or the entry of `file_` under /proc.
  OwnedDescriptor file_;
  bool replace_;
  bool published_ = false;
};

}  // namespace firstdiff
