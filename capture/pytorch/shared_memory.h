// Memory through which the core passes tensors to the bundle's writer, since a socket is slower.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/descriptor.h"
#include "kernels/core/memory.h"

namespace firstdiff::pytorch {

/// A ring of pieces, which the writer releases in the order in which the core reserved them. A
/// piece's place counts the bytes of all earlier rounds too.
class SharedMemory {
 public:
  /// Makes the core's end. Under a limit on the size of files it has no room for pieces. A page
  /// costs nothing until it is used.
  SharedMemory();
  /// Makes the writer's end.
  explicit SharedMemory(OwnedDescriptor file);

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] int64_t largest_piece() const { return capacity_ / 2; }

  /// Empty until the writer has released enough.
  std::optional<int64_t> reserve(int64_t bytes);
  void release(int64_t place, int64_t bytes) { header().released = place + bytes; }

  /// Throws unless all these bytes lie within it.
  [[nodiscard]] std::span<std::byte> at(int64_t place, int64_t bytes) const;

  /// Whether the operator itself runs now, and not the core's work around it.
  std::atomic<bool>& operator_runs() { return header().operator_runs; }

  /// The calls that have run, and that other threads of the core have yet to send.
  std::atomic<int64_t>& unsent_calls() { return header().unsent_calls; }
  /// For a process that is about to end. It gives up after a second, since a GPU may hang.
  void wait_for_unsent_calls();

 private:
  struct Header {
    std::atomic<int64_t> released;
    std::atomic<int64_t> unsent_calls;
    std::atomic<bool> operator_runs;
  };

  void map();
  Header& header() { return *reinterpret_cast<Header*>(mapping_.get()); }

  OwnedDescriptor file_;
  Buffer mapping_;
  int64_t capacity_ = 0;
  int64_t reserved_ = 0;
  int64_t skipped_to_ = 0;  ///< Nothing before this is in use.
};

}  // namespace firstdiff::pytorch
