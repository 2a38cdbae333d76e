// One layer with generated operands, on the back end under test.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::testing {

/// Files named *_backend_test.cpp are linked into both test programs, and each defines this: the
/// CPU in one, the first GPU in the other.
Backend& test_backend();

struct OperandSpec {
  Shape shape;
  Recipe recipe{Distribution::kNormal, 0, 1};
  std::optional<DType> dtype;  ///< Default: the bench's.
};

struct LayerSpec {
  std::string op;
  std::vector<OperandSpec> operands;
  Attributes attributes;
  Permissions permissions;
};

constexpr Recipe uniform(double low, double high) { return {Distribution::kUniform, low, high}; }
constexpr Recipe normal(double mean, double spread) {
  return {Distribution::kNormal, mean, spread};
}
constexpr Recipe constant(double value) { return {Distribution::kConstant, value}; }
constexpr Recipe integers(double low, double end) { return {Distribution::kIntegers, low, end}; }

class LayerBench {
 public:
  LayerBench(Backend& backend, const LayerSpec& spec, DType dtype = DType::kFloat32,
             uint64_t seed = 0);
  LayerBench(const LayerBench&) = delete;
  LayerBench& operator=(const LayerBench&) = delete;
  ~LayerBench() = default;

  Layer& layer() { return layer_; }
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] const View& input(size_t i) const { return call_.inputs.at(i); }
  [[nodiscard]] const View& output(size_t i = 0) const { return call_.outputs.at(i); }

  const Launch& run(const Tuning& tuning = {});
  /// By the method of the latest run, unless one is given.
  [[nodiscard]] Finding judge(std::optional<Method> method = {}) const;

  [[nodiscard]] std::vector<double> read(const View& view) const;
  void write(const View& view, const std::vector<double>& values) const;

  /// Replaces each value by change(value, position).
  template <class Change>
  void change(const View& view, const Change& change) const {
    std::vector<double> values = read(view);
    for (int64_t position = 0; double& value : values) value = change(value, position++);
    write(view, values);
  }

 private:
  View allocate(const TensorType& type);

  Backend& backend_;
  Layer layer_;
  Call call_;
  std::vector<Buffer> buffers_;
  Launch launch_{.method = Method::kDirect};
};

/// The verdict and the first failure, for an assertion's message.
std::string finding_text(const Finding& finding);

}  // namespace firstdiff::testing
