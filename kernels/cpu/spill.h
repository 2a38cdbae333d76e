// Keeping large blocks of host memory in files, so that what is resident does not grow with them.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/core/memory.h"

namespace firstdiff {

/// While one exists, host_memory() takes its large blocks from it, and it must outlive them. Those
/// beyond the budget are mapped files without a name, whose pages leave the process soon after use.
class Spill {
 public:
  static constexpr int64_t kSmallestBlock = int64_t{1} << 20;

  /// A file goes to the first folder that has room. Folders that are in memory are tried last.
  Spill(int64_t budget, std::vector<std::filesystem::path> folders);
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  ~Spill();

  /// The Spill that exists now, or null.
  static Spill* present();

  /// `in_memory` supplies a block that is within the budget. Throws OutOfMemory.
  Buffer allocate(int64_t bytes, Buffer (*in_memory)(int64_t));

  [[nodiscard]] int64_t bytes_in_files();

 private:
  Buffer in_file(int64_t bytes);
  void drop_pages_as_they_come();

  std::vector<std::filesystem::path> folders_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t room_;
  std::map<std::byte*, int64_t> mappings_;
  bool ending_ = false;
  std::thread dropper_;
};

}  // namespace firstdiff
