// What the host passes to the kernel that copies a call's operands. Also compiled as GPU code.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace firstdiff {

/// The two addresses are the same modulo 16.
struct OperandCopy {
  std::byte* copy = nullptr;
  const std::byte* original = nullptr;
  int64_t bytes = 0;
  /// If set, the copy has been made already. It gets 1 if the original differs from it.
  int32_t* has_changed = nullptr;
};

struct OperandCopies {
  std::array<OperandCopy, 8> operands;
};

}  // namespace firstdiff
