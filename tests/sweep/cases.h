// Seeded random layers that the libraries run, over lengths, precisions and kinds of data.
#pragma once

#include <array>
#include <filesystem>
#include <memory>

#include "formats/core/array.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::sweep {

enum class Mode { kFp64, kFp32, kTf32, kFp16, kBf16 };
constexpr auto enum_names(Mode /*tag*/) {
  return std::array{"fp64", "fp32", "tf32", "fp16", "bf16"};
}

/// Spiky data has one value in 10,000 that is 200 times larger.
enum class Data { kNormal, kRelu, kPositive, kConstant, kSpiky };
constexpr auto enum_names(Data /*tag*/) {
  return std::array{"normal", "relu", "positive", "constant", "spiky"};
}

struct Case {
  testing::LayerSpec spec;
  Mode mode = Mode::kFp32;
  Data data = Data::kNormal;
  ArrayPtr trained;  ///< The second operand, if it is not generated.
  uint64_t seed = 0;

  [[nodiscard]] DType dtype() const;
  /// The defaults of torch.testing.assert_close.
  [[nodiscard]] Tolerance assert_close() const;
  [[nodiscard]] std::string description() const;
  [[nodiscard]] std::unique_ptr<testing::LayerBench> bench(Backend& backend) const;
};

class CaseMaker {
 public:
  /// `weights`, if not empty, is an array file with trained filters and matrices for some cases.
  CaseMaker(uint64_t seed, const std::filesystem::path& weights);

  Case next();

 private:
  double fraction();
  int64_t pick(std::initializer_list<int64_t> choices);
  int64_t between(int64_t least, int64_t most);
  testing::LayerSpec convolution();
  testing::LayerSpec weight_gradient(testing::LayerSpec forward);
  testing::LayerSpec product();
  testing::LayerSpec attention();
  testing::LayerSpec other();
  static testing::LayerSpec around(const Array& weights);

  uint64_t seed_;
  uint64_t draws_ = 0;
  std::vector<ArrayPtr> trained_;
};

}  // namespace firstdiff::sweep
