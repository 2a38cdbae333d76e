// The references against the same mathematics written with whole arrays, and the shape rules.
#include <gtest/gtest.h>

#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xview.hpp>
#endif

#include "kernels/core/views.h"
#include "tests/support/files.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

using Reals = xt::xarray<double>;

Reals reals_of(const LayerBench& bench, const View& view) {
  const std::vector<double> values = bench.read(view);
  const Shape shape = shape_of(view);
  return xt::adapt(values, std::vector<size_t>(shape.begin(), shape.end()));
}

TEST(Reference, ConvolutionIsASumOverWindows) {
  LayerBench bench(test_backend(),
                   {"conv", {{{1, 3, 9, 9}}, {{4, 3, 3, 2}}}, {{"strides", int64_t{2}}}},
                   DType::kFloat64);
  bench.run();
  const Reals x = reals_of(bench, bench.input(0));
  const Reals w = reals_of(bench, bench.input(1));
  const Reals y = reals_of(bench, bench.output());
  ASSERT_EQ(shape_of(bench.output()), (Shape{1, 4, 4, 4}));
  for (int at = 0; at < 64; ++at) {
    const int row = at / 4 % 4 * 2;
    const int column = at % 4 * 2;
    const Reals terms =
        xt::view(x, 0, xt::all(), xt::range(row, row + 3), xt::range(column, column + 2)) *
        xt::view(w, at / 16);
    EXPECT_NEAR(y.data()[at], std::accumulate(terms.begin(), terms.end(), 0.0), 1e-13);
  }
}

TEST(Reference, TransposedConvolutionIsTheAdjoint) {
  const Attributes attributes{
      {"strides", int64_t{2}}, {"pads", int64_t{1}}, {"groups", int64_t{2}}};
  LayerBench forward(test_backend(), {"conv", {{{2, 4, 7, 7}}, {{6, 2, 3, 3}}}, attributes},
                     DType::kFloat64);
  LayerBench backward(test_backend(),
                      {"conv_transpose", {{{2, 6, 4, 4}}, {{6, 2, 3, 3}}}, attributes},
                      DType::kFloat64);
  forward.run();
  backward.run();
  const Reals left = reals_of(forward, forward.output()) * reals_of(backward, backward.input(0));
  const Reals right = reals_of(forward, forward.input(0)) * reals_of(backward, backward.output());
  EXPECT_NEAR(std::accumulate(left.begin(), left.end(), 0.0),
              std::accumulate(right.begin(), right.end(), 0.0), 1e-11);
}

TEST(ShapeRules, NameTheLayerAndTheCause) {
  const OperandSpec image{{1, 3, 8, 8}};
  const std::vector<std::pair<LayerSpec, const char*>> refused{
      {{"conv", {image, {{4, 2, 3, 3}}}}, "the input has 3 channels, but the weight is for 2"},
      {{"conv", {image, {{4, 3, 9, 9}}}}, "the window spans 9"},
      {{"conv", {image, {{4, 3, 3, 3}}, {{3}}}}, "4 output channels"},
      {{"conv", {image, {{4, 3, 3, 3}}}, {{"stride", int64_t{2}}}}, "unknown attribute 'stride'"},
      {{"conv", {image, {{4, 3, 3, 3}}}, {{"strides", int64_t{0}}}}, "'strides' is [0, 0]"},
      {{"conv", {image}}, "needs 2 operands"},
      {{"matmul", {{{2, 3}}, {{4, 5}}}}, "inner dimensions differ: 3 and 4"},
      {{"add", {{{2, 3}}, {{2}}}}, "do not broadcast"},
      {{"add", {{{2}}, {{2}, constant(0), DType::kFloat16}}}, "one dtype"},
      {{"reshape", {image}, {{"shape", Shape{5, -1}}}}, "192 elements do not fill"},
      {{"softmax", {image}, {{"axis", int64_t{4}}}}, "no axis 4"},
      {{"transpose", {image}, {{"perm", Shape{0, 0, 1, 2}}}}, "each axis once"},
      {{"split", {image}, {{"sizes", Shape{2}}}}, "does not add up"},
      {{"pad", {image}, {{"pads", int64_t{1}}, {"mode", "mirror"}}}, "expected one of: constant"},
  };
  for (const auto& row : refused) {
    EXPECT_TRUE(
        fails_with([&] { LayerBench(test_backend(), row.first); }, {"layer 'tested'", row.second}));
  }
}

}  // namespace
}  // namespace firstdiff::testing
