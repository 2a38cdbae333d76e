// Memory that a recording Python maps too. It leaves tensors there, as a socket is slow for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/descriptor.h"
#include "kernels/core/memory.h"

namespace firstdiff::pytorch {

class SharedMemory {
 public:
  /// If the system refuses, it is empty and has no path. A page costs nothing until it is used.
  SharedMemory();

  [[nodiscard]] std::string path() const;

  /// Its random name. Under another /proc, as across a container's wall, the path may lead to
  /// another file.
  [[nodiscard]] const std::string& label() const { return label_; }

  /// Throws unless all these bytes lie within it.
  [[nodiscard]] std::byte* at(int64_t offset, int64_t bytes) const;

  /// All of it.
  [[nodiscard]] std::span<std::byte> bytes() const;

 private:
  std::string label_;
  OwnedDescriptor file_;
  Buffer mapping_;
};

}  // namespace firstdiff::pytorch
