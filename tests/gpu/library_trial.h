// Running one layer through the libraries, on operands that lie in a chosen way.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "formats/core/recipe.h"
#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff::testing {

enum class Lie {
  kRows,
  kChannelsLast,
  kMisaligned,  ///< One element past an aligned address.
  kPaddedRows,  ///< Unused elements after each row.
  kEverySecond,
  kReversed,  ///< The first axis is the fastest.
  kRepeated,  ///< Stride 0 on the first axis; an output lies in rows instead.
};
constexpr auto enum_names(Lie /*tag*/) {
  return std::array{"rows",         "channels_last", "misaligned", "padded_rows",
                    "every_second", "reversed",      "repeated"};
}

struct TrialOperand {
  Shape shape;
  Lie lie = Lie::kRows;
  std::optional<DType> dtype;
  /// With -1, 0 and 1, every sum is exact in every dtype and in any order.
  Recipe recipe{Distribution::kIntegers, -1, 2};
};

struct Trial {
  std::string op;
  Attributes attributes;
  std::vector<TrialOperand> inputs;
  DType dtype = DType::kFloat32;
  Lie output = Lie::kRows;
  std::optional<size_t> overwrites;  ///< The input whose view is the output too.
  Permissions permissions;
  Tuning tuning;
};

struct TrialResult {
  Launch launch;
  double error = 0;   ///< The largest, against firstdiff's own kernel; infinite for a wrong NaN.
  double scale = 0;   ///< The root mean square of the right output.
  int64_t stray = 0;  ///< Bytes that changed beside the output.
  int64_t wrong = 0;  ///< Elements whose bits differ.
  int64_t first_wrong = -1;

  [[nodiscard]] std::string substituted() const;
};

/// Skips its tests if there is no GPU.
class LibraryTest : public ::testing::Test {
 protected:
  using Runner = std::function<Launch(const Call&, const Tuning&)>;

  void SetUp() override;

  /// Shared by all tests, on the environment's libraries.
  static Backend& backend();

  static TrialResult run(const Trial& trial);
  static TrialResult run(const Trial& trial, Device& device, const Runner& runner);

  /// Expects the output to be right, and nothing beside it to be written.
  static TrialResult expect_right(const Trial& trial);
  static void expect_right(const Trial& trial, const TrialResult& result);
};

}  // namespace firstdiff::testing
