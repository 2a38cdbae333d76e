#include <gtest/gtest.h>

#include <set>

#include "base/enum_names.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

template <class Check>
void for_each_case(const Check& check) {
  for (int64_t row = 0; const LayerSpec& spec : op_cases()) {
    for (const DType dtype :
         {DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      SCOPED_TRACE(text("row {}: {} in {}", row, spec.op, name_of(dtype)));
      LayerBench bench(test_backend(), spec, dtype);
      bench.run();
      check(bench, spec, dtype);
    }
    ++row;
  }
}

TEST(Ops, EveryOpHasACase) {
  std::set<std::string> covered;
  for (const LayerSpec& spec : op_cases()) covered.insert(spec.op);
  for (const std::string& op : op_catalog().names()) EXPECT_TRUE(covered.contains(op)) << op;
}

TEST(Ops, PassTheRefereeHereAndOnTheCpu) {
  const auto cpu = make_cpu_backend();
  for_each_case([&](const LayerBench& bench, const LayerSpec& spec, DType dtype) {
    const Finding finding = bench.judge();
    EXPECT_EQ(finding.verdict, Verdict::kRounding) << finding_text(finding);
    EXPECT_EQ(finding.note, "");
    EXPECT_GE(finding.elements, bench.output().count());

    const LayerBench copy(*cpu, spec, dtype);
    for (size_t i = 0; i < bench.call().outputs.size(); ++i)
      copy.write(copy.output(i), bench.read(bench.output(i)));
    const Finding second = copy.judge(Method::kUnknown);
    EXPECT_EQ(second.verdict, Verdict::kRounding) << finding_text(second);
  });
}

TEST(Ops, OneChangedElementIsNamed) {
  for_each_case([](const LayerBench& bench, const LayerSpec& /*spec*/, DType /*dtype*/) {
    const size_t last = bench.call().outputs.size() - 1;
    const View& output = bench.output(last);
    const int64_t target = output.count() * 2 / 3;
    bench.change(output, [&](double value, int64_t position) {
      if (position != target) return value;
      return output.dtype == DType::kBool ? 1 - value : value + 1 + magnitude(value) / 4;
    });
    const Finding finding = bench.judge();
    ASSERT_EQ(finding.verdict, Verdict::kWrong) << finding_text(finding);
    EXPECT_EQ(finding.failing, 1);
    EXPECT_EQ(finding.first_failures.at(0).place, (Place{static_cast<int64_t>(last), target}));
    EXPECT_EQ(finding.note, "");
  });
}

TEST(Ops, EmptyTensorsRun) {
  for (const LayerSpec& spec :
       {LayerSpec{"conv", {{{0, 3, 4, 4}}, {{2, 3, 1, 1}}}},
        LayerSpec{"matmul", {{{5, 0}}, {{0, 7}}}}, LayerSpec{"softmax", {{{3, 0}}}},
        LayerSpec{"reduce_sum", {{{0, 3}}}}, LayerSpec{"add", {{{0, 3}}, {{3}}}}}) {
    LayerBench bench(test_backend(), spec);
    bench.run();
    EXPECT_EQ(bench.judge().verdict, Verdict::kRounding) << spec.op;
    for (const double value : bench.read(bench.output())) EXPECT_EQ(value, 0) << spec.op;
  }
}

}  // namespace
}  // namespace firstdiff::testing
