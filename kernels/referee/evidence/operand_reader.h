// Gives the CPU single elements of an operand, wherever that lies.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "kernels/core/memory.h"
#include "kernels/core/view.h"

namespace firstdiff {

/// The parts of an operand on a GPU that have been fetched. Threads share them.
class OperandPages {
 public:
  static constexpr int64_t kPageBytes = 8192;
  static constexpr size_t kMostPages = 8192;

  struct Page {
    std::mutex fetching;
    std::vector<std::byte> bytes;
  };

  OperandPages(Memory& memory, const View& view) : memory_(memory), view_(view) {}

  /// Fetches the page if need be. When the cache is full, it is emptied and generation() rises.
  std::shared_ptr<const Page> page(int64_t number);

  [[nodiscard]] int64_t generation() const { return generation_; }
  [[nodiscard]] int64_t fetches() const { return fetches_; }

 private:
  std::shared_ptr<Page> place_of(int64_t number);

  Memory& memory_;
  View view_;
  std::mutex mutex_;
  std::unordered_map<int64_t, std::shared_ptr<Page>> pages_;
  std::atomic<int64_t> generation_ = 0;
  std::atomic<int64_t> fetches_ = 0;
};

/// Reads one operand, on one thread.
class OperandReader final : public ElementSource {
 public:
  /// Without `pages`, the view is on the host.
  OperandReader(const View& view, OperandPages* pages)
      : view_(view), element_bytes_(size_of(view.dtype)), pages_(pages) {}

  uint64_t bits(int64_t offset) override;

  enum class Mode {
    kPlain,
    kLogging,  ///< Adds what it reads to `seen`, until that has more than kMostSeen values.
    kExcerpt,  ///< Reads `seen` alone, and throws std::out_of_range for a value that is not there.
  };
  static constexpr size_t kMostSeen = 32768;

  Mode mode = Mode::kPlain;
  std::map<int64_t, uint64_t> seen;
  int64_t reads = 0;

 private:
  uint64_t fetch(int64_t offset);
  void open_page(int64_t number);

  View view_;
  int64_t element_bytes_;
  OperandPages* pages_;
  /// The pages of this generation that it has used, so that it finds them again without a lock.
  std::unordered_map<int64_t, std::shared_ptr<const OperandPages::Page>> held_;
  int64_t generation_ = 0;
  int64_t number_ = -1;  ///< The number of the page at `open_`.
  const std::byte* open_ = nullptr;
};

}  // namespace firstdiff
