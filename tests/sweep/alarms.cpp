#include <iostream>
#include <map>

#include "base/enum_names.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"
#include "tests/sweep/sweeps.h"

namespace firstdiff::sweep {
namespace {

struct Group {
  int64_t results = 0;
  int64_t alarms = 0;
  int64_t by_tolerance = 0;
  double noise = 0;
};

using Groups = std::map<std::string, Group>;

void judge_result(const Case& tried, testing::LayerBench& bench, const Launch& launch,
                  Groups& groups) {
  std::string kind = tried.spec.op == "conv_transpose" ? "conv" : tried.spec.op;
  if (is_convolution(kind)) kind += ", " + name_of(launch.method);
  if (launch.method == Method::kWinograd)
    kind += text(" {} taps", plan_of(bench.call()).taps.back());
  if (launch.library == "firstdiff") kind = "own kernels";
  Group& group = groups[kind];
  ++group.results;
  bool alarm = false;
  for (const Method method : {launch.method, Method::kUnknown}) {
    const Finding finding = bench.judge(method);
    if (method != Method::kUnknown) group.noise = std::max(group.noise, finding.noise_ratio);
    if (finding.verdict == Verdict::kRounding) continue;
    alarm = true;
    std::cout << text("{} by {}, judged as {}: {}\n", tried.description(), launch.algorithm,
                      name_of(method), testing::finding_text(finding));
  }
  group.alarms += alarm ? 1 : 0;
  bench.layer().permissions.tolerance = tried.assert_close();
  group.by_tolerance += bench.judge(Method::kDirect).verdict == Verdict::kRounding ? 0 : 1;
  bench.layer().permissions.tolerance.reset();
}

void run_case(Backend& backend, const Case& tried, Groups& groups) {
  const auto bench = tried.bench(backend);
  const bool choices = is_convolution(tried.spec.op) && !backend.device().memory().is_host();
  std::vector<Tuning> tunings(1);
  if (choices) {
    tunings[0].cudnn_api = CudnnChoice::kGraph;
    for (const std::string& algorithm : conv_algorithm_names()) tunings.push_back({algorithm});
  }
  for (const Tuning& tuning : tunings) {
    try {
      bench->change(bench->output(), [](double /*old*/, int64_t /*position*/) { return kNaN; });
      judge_result(tried, *bench, bench->run(tuning), groups);
    } catch (const Unsupported&) {
      if (!choices) throw;  // Each algorithm takes only some shapes and dtypes.
    }
  }
}

}  // namespace

bool count_false_alarms(Backend& backend, CaseMaker& maker, int64_t layers) {
  Groups groups;
  for (int64_t layer = 0; layer < layers; ++layer) run_case(backend, maker.next(), groups);

  Group all;
  std::cout << "| Layers | Results | Objections | Largest error / expected noise | Objections by "
               "`assert_close` |\n|---|---|---|---|---|\n";
  for (const auto& [kind, group] : groups) {
    std::cout << text("| {} | {} | {} | {:.2g} | {} |\n", kind, group.results, group.alarms,
                      group.noise, group.by_tolerance);
    all.by_tolerance += group.by_tolerance;
    all.results += group.results;
    all.alarms += group.alarms;
  }
  std::cout << text("{} objections to {} results on {}; {} by assert_close\n", all.alarms,
                    all.results, backend.describe().device, all.by_tolerance);
  return all.results > 0 && all.alarms == 0;
}

}  // namespace firstdiff::sweep
