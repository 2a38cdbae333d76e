// What the host passes to the kernels that look for new NaNs. Also compiled as GPU code.
#pragma once

#include <array>

#include "kernels/core/nonfinite.h"
#include "kernels/core/view.h"

namespace firstdiff {

struct GuardedOperand {
  View view;               ///< In the order of its memory, with as few axes as possible.
  int64_t bytes = 0;       ///< From its first element to just past its last.
  int64_t reserve_at = 0;  ///< Its copy's offset in the reserve, with the same alignment.
  /// For an input that the operator overwrites: where it is copied before that, or null.
  void* early_copy = nullptr;
  bool is_overwritten = false;
};

/// The words in GPU memory by which one call's kernels talk. A kind was seen if its word holds the
/// call's serial number, so nothing needs to be cleared between calls.
struct GuardScores {
  std::array<int64_t, kValueKindCount> made{};
  std::array<int64_t, kValueKindCount> had{};
  uint32_t finished_blocks = 0;
  uint32_t taken_shares = 0;  ///< Of the inputs.
};

/// A call that made a NaN or an infinity. It lies in host memory.
struct GuardCatch {
  int64_t serial = 0;  ///< 0 until there is one. It is written last.
  int64_t made = 0;    ///< The kinds that are news.
  int64_t had = 0;
  std::byte* operands = nullptr;  ///< The reserve, if they were copied there.
};

/// There is one catch for the first infinity and one for the first NaN, but only one reserve.
constexpr int kInfinityCatch = 0;
constexpr int kNanCatch = 1;
constexpr int kReserveClaim = 2;
using GuardClaims = std::array<uint32_t, 3>;

/// The kinds that recent calls made, in host memory. A call that made any has the entry at its
/// serial number modulo the size, which holds that number above the kinds.
constexpr int64_t kMadeLogSize = 1 << 13;
using MadeLog = std::array<int64_t, kMadeLogSize>;
constexpr int64_t made_log_entry(int64_t serial, ValueKinds made) {
  return serial * (1 << kValueKindCount) + (made & kHasNonfinite);
}

struct GuardedCall {
  int64_t serial = 0;
  int32_t inputs = 0;  ///< The outputs follow them.
  int32_t operands = 0;
  ValueKinds asked_for = 0;
  ValueKinds ignored = 0;
  bool spreads = false;
  GuardScores* scores = nullptr;
  GuardClaims* claims = nullptr;
  GuardCatch* catches = nullptr;
  MadeLog* made_log = nullptr;
  std::byte* reserve = nullptr;  ///< Null if the operands cannot be kept.
};

/// Most calls' operands travel with the launch.
constexpr std::size_t kFewGuardedOperands = 12;
struct FewGuardedOperands {
  GuardedCall call;
  std::array<GuardedOperand, kFewGuardedOperands> operands;
};

struct ManyGuardedOperands {
  GuardedCall call;
  const GuardedOperand* operands = nullptr;
};

}  // namespace firstdiff
