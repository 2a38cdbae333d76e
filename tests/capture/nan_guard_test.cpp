#include "capture/watch/nan_guard.h"

#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <limits>

#include <algorithm>
#include "formats/core/tensor.h"

namespace firstdiff::testing {
namespace {

constexpr float kFloatNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kFloatInfinity = std::numeric_limits<float>::infinity();

/// Every `stride`th of the floats.
struct GuardedFloats {
  std::span<float> memory;
  int64_t stride = 1;
  bool is_overwritten = false;
};

/// Packs its words as python/firstdiff/recording/watching/guard.py does.
struct PackedGuardCall {
  static constexpr int64_t kRoom = 3 * kAlignment;

  [[nodiscard]] watch::GuardRequest request() const {
    std::vector<GuardedFloats> operands = inputs;
    operands.insert(operands.end(), outputs.begin(), outputs.end());
    const int64_t overwritten = std::ranges::count(inputs, true, &GuardedFloats::is_overwritten);
    std::vector<int64_t> layout{-1,
                                kRoom * std::ssize(operands),
                                kRoom * overwritten,
                                std::ssize(inputs),
                                std::ssize(operands),
                                spreads ? 1 : 0};
    std::vector<int64_t> memory{0, lease, serial, asked_for, ignored};
    for (int64_t i = 0; const auto& [floats, stride, is_overwritten] : operands) {
      layout.insert(layout.end(),
                    {kRoom * i++, is_overwritten ? 1 : 0, static_cast<int64_t>(DType::kFloat32), 1,
                     (std::ssize(floats) - 1) / stride + 1, stride, std::ssize(floats) * 4});
      memory.push_back(std::bit_cast<int64_t>(floats.data()));
    }
    return {layout.data(), memory.data()};
  }

  /// The copy that a catch has of an operand's first float.
  [[nodiscard]] float saved(const GuardCatch& caught, size_t operand) const {
    float value = 0;
    std::memcpy(&value, caught.operands + request().operands.at(operand).reserve_at, sizeof value);
    return value;
  }

  std::vector<GuardedFloats> inputs;
  std::vector<GuardedFloats> outputs;
  int64_t serial = 1;
  int64_t lease = 0;
  ValueKinds asked_for = 0;
  ValueKinds ignored = 0;
  bool spreads = false;
};

ValueKinds kinds_caught_in(const PackedGuardCall& call) {
  watch::NanGuard guard;
  return guard.check(call.request()) ? static_cast<ValueKinds>(guard.catches().at(0).made) : 0;
}

TEST(NanGuard, CatchesOnlyWhatIsNew) {
  std::array finite{1.F, 2.F, 3.F};
  std::array nan{1.F, kFloatNan, 3.F};
  std::array infinite{1.F, 2.F, -kFloatInfinity};
  EXPECT_EQ(kinds_caught_in({{{finite}}, {{finite}}}), 0);
  EXPECT_EQ(kinds_caught_in({{{finite}}, {{finite}, {nan}}}), kHasNan);
  EXPECT_EQ(kinds_caught_in({{{finite}, {nan}}, {{nan}}}), 0);
  EXPECT_EQ(kinds_caught_in({.inputs = {{nan}}, .outputs = {{nan}}, .spreads = true}), kHasNan);
  EXPECT_EQ(kinds_caught_in({{{finite}}, {{infinite}}}), kHasMinusInfinity);
  EXPECT_EQ(kinds_caught_in({.outputs = {{infinite}}, .asked_for = kHasInfinity}), 0);
  EXPECT_EQ(kinds_caught_in({.outputs = {{infinite}}, .ignored = kHasInfinity}), 0);
}

TEST(NanGuard, SkipsTheGapsOfStridedOperands) {
  std::array in_gap{1.F, kFloatNan, 3.F};
  std::array at_end{1.F, 2.F, kFloatNan};
  EXPECT_EQ(kinds_caught_in({.outputs = {{in_gap, 2}}}), 0);
  EXPECT_EQ(kinds_caught_in({{{in_gap, 2}}, {{at_end, 2}}}), kHasNan);
}

TEST(NanGuard, KeepsAnOverwrittenInputAsItWas) {
  std::array x{-1.F, kFloatNan, 4.F};
  std::array other{5.F};
  PackedGuardCall call{{{x, 2, true}, {other}}, {{x, 2}}};
  watch::NanGuard guard;
  call.lease = guard.prepare(call.request());
  // Another thread's call must get memory of its own.
  std::array y{9.F, 9.F, 9.F};
  EXPECT_NE(guard.prepare(PackedGuardCall{{{y, 1, true}}}.request()), call.lease);
  x[0] = kFloatNan;
  ASSERT_TRUE(guard.check(call.request()));
  x[0] = other[0] = 0;
  const GuardCatch caught = guard.catches().at(0);
  EXPECT_EQ(caught.had, 0);
  EXPECT_EQ(call.saved(caught, 0), -1);
  EXPECT_EQ(call.saved(caught, 1), 5);
  EXPECT_TRUE(is_nan(call.saved(caught, 2)));

  guard.rearm();
  x[0] = kFloatNan;
  EXPECT_EQ(guard.prepare(call.request()), call.lease);
  EXPECT_FALSE(guard.check(call.request()));
}

TEST(NanGuard, HoldsTheFirstInfinityAndTheFirstNanUntilItIsRearmed) {
  watch::NanGuard guard;
  for (int64_t serial = 1; float made : {kFloatNan, kFloatNan, kFloatInfinity, kFloatInfinity}) {
    const PackedGuardCall call{.outputs = {{std::span(&made, 1)}}, .serial = serial++};
    EXPECT_TRUE(guard.check(call.request()));
  }
  const std::vector<GuardCatch> catches = guard.catches();
  ASSERT_EQ(catches.size(), 2);
  EXPECT_EQ(catches[0].serial, 1);
  EXPECT_EQ(catches[1].serial, 3);
  guard.rearm();
  EXPECT_TRUE(guard.catches().empty());
  guard.close();
  std::array nan{kFloatNan};
  EXPECT_FALSE(guard.check(PackedGuardCall{.outputs = {{nan}}}.request()));
}

}  // namespace
}  // namespace firstdiff::testing
