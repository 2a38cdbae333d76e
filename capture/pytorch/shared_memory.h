// Memory shared with the recorded Python, which puts tensors there because a socket is slower.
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

  /// A random name by which Python recognises the file. Under another /proc, such as a container's,
  /// the path may lead to a different file.
  [[nodiscard]] const std::string& label() const { return label_; }

  /// Throws unless all these bytes lie within it.
  [[nodiscard]] std::byte* at(int64_t offset, int64_t bytes) const;

  [[nodiscard]] std::span<std::byte> bytes() const;

 private:
  std::string label_;
  OwnedDescriptor file_;
  Buffer mapping_;
};

}  // namespace firstdiff::pytorch
