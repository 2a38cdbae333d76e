// A file that appears under its name only when it is complete.
#pragma once

#include <filesystem>

#include "formats/descriptor.h"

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

  /// Moves the file to its name in one step. Without `replace` it still refuses to overwrite.
  void publish();

 private:
  void check_target();
  bool create_nameless();
  [[noreturn]] void fail_to_write(int code) const;

  std::filesystem::path target_;
  std::filesystem::path hidden_;     ///< Exists from the start, or only within publish().
  std::filesystem::path temporary_;  ///< `hidden_`, or the entry of `nameless_` under /proc.
  OwnedDescriptor nameless_;
  bool replace_;
  bool published_ = false;
};

}  // namespace firstdiff
