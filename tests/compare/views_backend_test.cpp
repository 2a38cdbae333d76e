// What a framework's recording needs of the format: views, in-place ops and opaque layers.
#include <gtest/gtest.h>

#include "capture/record/capture.h"
#include "capture/run/bundle_sources.h"
#include "compare/replay/bundle_comparison.h"
#include "compare/replay/check.h"
#include "compare/replay/replay.h"
#include "compare/result/verdict.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/files.h"
#include "tests/support/layer_bench.h"

namespace firstdiff::testing {
namespace {

enum AwkwardLayer : size_t { kProduct, kInPlace, kOpaqueLayer, kIntoColumn, kTotal };

/// product = x[1:, 1:].T @ w, from a storage 4 bytes off alignment;  product += row.expand();
/// half, signs, scratch = opaque(product);  x[:, 2] = half[0, :];  total = x.sum(1)
Model awkward_model() {
  Model model;
  Graph& graph = model.graph;
  const auto add = [&](const char* name, Shape shape, DType dtype = DType::kFloat32) {
    return graph.add_tensor(name, {dtype, std::move(shape)});
  };
  const auto view = [&](const char* name, TensorId of, Shape shape, Shape strides, int64_t offset,
                        int64_t version) {
    graph.tensors.push_back({name,
                             {DType::kFloat32, std::move(shape)},
                             std::move(strides),
                             offset,
                             graph.tensor(of).storage,
                             version});
    return std::ssize(graph.tensors) - 1;
  };
  const TensorId x = add("x", {41, 49});
  graph.storages[0].misalignment = 4;
  const TensorId w = add("w", {40, 41});
  const TensorId row = add("row", {41});
  graph.sources = {{x, SourceKind::kInput, normal(0, 1)},
                   {w, SourceKind::kWeight, uniform(-1, 1)},
                   {row, SourceKind::kWeight}};
  model.values[row] = array_from_values({DType::kFloat32, {41}}, std::vector<double>(41, 0.3));

  const TensorId product = add("product", {48, 41});
  const TensorId sum = view("sum", product, {48, 41}, {41, 1}, 0, 1);
  const TensorId half = add("half", {48, 41});
  const TensorId total = add("total", {41, 1});
  graph.layers = {
      {"product", "matmul", "", {}, {view("corner", x, {48, 40}, {1, 49}, 50, 0), w}, {{product}}},
      {"in_place", "add", "", {}, {product, view("rows", row, {48, 41}, {0, 1}, 0, 0)}, {{sum}}},
      {"opaque",
       kOpaque,
       "test::halves",
       {},
       {sum},
       {{half},
        {add("signs", {48, 41}, DType::kInt64), Role::kIndex},
        {add("scratch", {5}), Role::kUndefined}}},
      {"into_column",
       "copy",
       "",
       {},
       {view("first_row", half, {41}, {1}, 0, 0)},
       {{view("column", x, {41}, {49}, 2, 1)}}},
      {"total",
       "reduce_sum",
       "",
       {{"axes", Shape{1}}},
       {view("x_after", x, {41, 49}, {49, 1}, 0, 1)},
       {{total}}},
  };
  graph.outputs = {total};
  return model;
}

/// Notes what the back end is really given.
class WatchedBackend final : public Backend {
 public:
  explicit WatchedBackend(const Fault& fault) : beneath_(test_backend(), fault) {}
  Device& device() override { return beneath_.device(); }
  StackDescription describe() override { return beneath_.describe(); }
  Launch run(const Call& call, const Tuning& tuning) override {
    calls[call.layer->name] = call;
    return beneath_.run(call, tuning);
  }
  std::map<std::string, Call> calls;

 private:
  FaultyBackend beneath_;
};

class AwkwardGraph : public ::testing::Test {
 protected:
  Bundle captured(const Fault& fault = {}, Keep keep = Keep::kFull) {
    FaultyBackend backend(test_backend(), fault);
    const auto path = folder / std::to_string(++bundles);
    capture(awkward_model(), backend, {.keep = keep}, path, quiet);
    return open_bundle(path);
  }

  Report replayed(const Bundle& bundle, Backend& backend, const ReplayOptions& options = {}) {
    Report report = replay_outline(bundle, options);
    replay(bundle, backend, options, report, quiet);
    return report;
  }

  Report compared(const Fault& fault) {
    return compare_bundles(captured(), captured(fault), Judge::kBoth, {}, quiet);
  }

  ScratchFolder folder;
  ReplayProgress quiet;
  int bundles = 0;
};

TEST_F(AwkwardGraph, RoundTrips) {
  const Bundle bundle = captured();
  EXPECT_EQ(bundle.recording().graph, awkward_model().graph);
  EXPECT_FALSE(bundle.recording().tensors[*bundle.recording().graph.find("scratch")]);
  const auto values = [&](const char* name) { return read_values(*extract_tensor(bundle, name)); };
  EXPECT_EQ(values("corner")[1], values("x")[50 + 49]);
  EXPECT_EQ(values("sum")[50], static_cast<float>(values("product")[50] + 0.3F));
  EXPECT_EQ(values("x_after")[49 + 2], values("half")[1]);
  EXPECT_EQ(values("x_after")[49 + 3], values("x")[49 + 3]);
}

TEST_F(AwkwardGraph, ReplaysAsItWas) {
  for (const Keep keep : {Keep::kFull, Keep::kDigest}) {
    WatchedBackend backend({});
    const Report report = replayed(captured({}, keep), backend, {.run = {.repeat = 2}});
    EXPECT_EQ(overall_verdict(report), Verdict::kIdentical);
    for (size_t i = 0; i < report.layers.size(); ++i)
      EXPECT_EQ(report.layers[i].judged, i != kOpaqueLayer);

    const View& corner = backend.calls["product"].inputs[0];
    EXPECT_EQ(reinterpret_cast<uintptr_t>(corner.data) % kAlignment, 4 + 50 * 4U);
    EXPECT_EQ(corner.strides[1], 49);
    const Call& in_place = backend.calls["in_place"];
    EXPECT_EQ(in_place.inputs[0].data, in_place.outputs[0].data);
    EXPECT_EQ(in_place.inputs[1].strides[0], 0);
  }
}

TEST_F(AwkwardGraph, AFaultIsBlamedOnItsLayerAlone) {
  const Bundle bundle = captured();
  for (const auto& [name, index] :
       {std::pair{"in_place", kInPlace}, {"into_column", kIntoColumn}}) {
    WatchedBackend backend({"element", name, 7});
    const Report report = replayed(bundle, backend);
    for (size_t i = 0; i < report.layers.size(); ++i) {
      EXPECT_EQ(report.layers[i].verdict, i == index ? Verdict::kWrong : Verdict::kIdentical)
          << name << i;
    }
    EXPECT_EQ(report.layers[index].divergence.value().position, 7);
    EXPECT_EQ(report.outputs.at(0).difference.value().differing, 1);
  }
}

TEST_F(AwkwardGraph, WithoutWaitsEachLayerIsJudgedOnWhatItReadAndWrote) {
  const Bundle bundle = captured();
  for (const char* racing : {"", "in_place"}) {
    FaultyBackend backend(test_backend(), {"race", racing, 7});
    const Report report = replayed(bundle, backend, {.run = {.no_sync = true}});
    for (const LayerReport& row : report.layers)
      EXPECT_EQ(row.verdict, row.name == racing ? Verdict::kUnstable : Verdict::kIdentical)
          << row.name;
  }
}

TEST_F(AwkwardGraph, ABackEndThatLacksTheOpaqueLayerIsIncomplete) {
  const Report full = replayed(captured(), test_backend());
  EXPECT_EQ(exit_code(full, FailOn::kPrecision), kExitIncomplete);
  EXPECT_EQ(full.layers[kOpaqueLayer].verdict, Verdict::kIncomplete);
  EXPECT_EQ(full.layers[kTotal].verdict, Verdict::kIdentical);
  EXPECT_EQ(replayed(captured({}, Keep::kDigest), test_backend()).layers[kIntoColumn].verdict,
            Verdict::kIncomplete);
}

TEST_F(AwkwardGraph, TwoBundlesCompareWithoutAReferee) {
  EXPECT_EQ(overall_verdict(compared({})), Verdict::kIdentical);
  EXPECT_EQ(compared({"last_bit", "opaque", 3}).layers[kOpaqueLayer].verdict, Verdict::kIncomplete);
  const LayerReport gross = compared({"negate", "opaque"}).layers[kOpaqueLayer];
  EXPECT_EQ(gross.verdict, Verdict::kWrong);
  EXPECT_EQ(gross.side, Side::kUnknown);
}

TEST_F(AwkwardGraph, CheckRebuildsTheStorages) {
  const Report report = check(captured({"element", "in_place", 7}), {}, test_backend(), quiet);
  const std::array expected{Verdict::kRounding, Verdict::kWrong, Verdict::kIncomplete,
                            Verdict::kRounding, Verdict::kRounding};
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_EQ(report.layers[i].verdict, expected[i]) << i;
  EXPECT_TRUE(report.notes.empty());
}

}  // namespace
}  // namespace firstdiff::testing
