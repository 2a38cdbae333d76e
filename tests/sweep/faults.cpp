#include <cmath>
#include <iostream>
#include <map>

#include "base/enum_names.h"
#include "capture/record/capture.h"
#include "capture/run/bundle_sources.h"
#include "compare/replay/replay.h"
#include "kernels/core/generate.h"
#include "kernels/core/views.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "tests/support/files.h"
#include "tests/sweep/damage.h"
#include "tests/sweep/sweeps.h"

namespace firstdiff::sweep {
namespace {

constexpr double kLargeFault = 30;

/// Gives the layer "tested" a prepared output.
class Injector final : public Backend {
 public:
  Injector(Backend& beneath, const std::vector<double>& output, Launch launch)
      : beneath_(beneath), output_(output), launch_(std::move(launch)) {}
  Device& device() override { return beneath_.device(); }
  StackDescription describe() override { return {.backend = "test"}; }
  Launch run(const Call& call, const Tuning& tuning) override {
    if (call.layer->name != "tested") return beneath_.run(call, tuning);
    if (tuning != Tuning{}) fail<Unsupported>("there is one prepared output");
    Transfer(device()).load(call.outputs[0], *array_from_values(type_of(call.outputs[0]), output_));
    return launch_;
  }

 private:
  Backend& beneath_;
  const std::vector<double>& output_;
  Launch launch_;
};

/// The tested layer between two others.
Model model_around(const testing::LayerBench& bench) {
  Model model;
  Graph& graph = model.graph;
  for (const View& input : bench.call().inputs) {
    const TensorId id = graph.add_tensor(text("operand{}", graph.tensors.size()), type_of(input));
    graph.sources.push_back({id});
    model.values[id] = array_from_values(type_of(input), bench.read(input));
  }
  const TensorId x = graph.add_tensor("x", type_of(bench.input(0)));
  const TensorId y = graph.add_tensor("y", type_of(bench.output()));
  Layer tested = *bench.call().layer;
  tested.inputs = {x, 1};
  tested.outputs = {{y}};
  graph.outputs = {graph.add_tensor("z", type_of(bench.output()))};
  graph.layers = {{"before", "copy", "", {}, {0}, {{x}}},
                  tested,
                  {"after", "neg", "", {}, {y}, {{graph.outputs[0]}}}};
  return model;
}

bool exceeds(const Tolerance& tolerance, const std::vector<double>& actual,
             const std::vector<double>& expected) {
  return !std::equal(actual.begin(), actual.end(), expected.begin(), [&](double a, double b) {
    return magnitude(a - b) <= tolerance.absolute + tolerance.relative * magnitude(b);
  });
}

struct Rates {
  int64_t faults = 0;
  int64_t large = 0;
  int64_t found = 0;  ///< Of the large ones, as is the next.
  int64_t by_tolerance = 0;
  double smallest = kInfinity;
};

class FaultSweep {
 public:
  explicit FaultSweep(Backend& backend) : backend_(backend) {}

  /// False if the case and the damage drawn for it do not go together.
  bool attempt(Case tried) {
    const bool conv = tried.spec.op == "conv" || tried.spec.op == "conv_transpose";
    if ((!conv && tried.spec.op != "matmul") || tried.mode == Mode::kFp64 || tried.trained)
      return false;
    tried.spec.operands.resize(2);
    tried.spec.permissions.reduced_reduction = false;
    const auto draw = [&](uint64_t which) { return random_fraction(tried.seed + 1, which); };
    const auto bench = tried.bench(backend_);
    const Launch launch = run_healthy(*bench, conv ? draw(3) : 1);
    Damager damager(backend_, tried, *bench);
    const bool half_sums = !conv && size_of(tried.dtype()) == 2 && draw(4) < 0.4;
    const Damage damage =
        half_sums ? Damage::kHalfSums : static_cast<Damage>(static_cast<int>(draw(0) * 7));
    const std::vector<double> output = damager.damaged(damage, std::pow(1000, draw(1)));
    const double size = damager.size_of(output);
    if (size < 1) return false;

    const bool found = is_found(*bench, launch, damager.healthy(), output,
                                draw(2) < 0.5 ? Side::kCapture : Side::kReplay, half_sums);
    if (!found && size > kLargeFault) {
      bench->write(bench->output(), output);
      std::cout << text("missed: {} of {:.0f}x in {} by {}: {}\n", name_of(damage), size,
                        tried.description(), launch.algorithm,
                        testing::finding_text(bench->judge(launch.method)));
    }
    const bool by_tolerance = exceeds(tried.assert_close(), output, damager.healthy());
    const std::vector<std::string> groups =
        launch.method != Method::kWinograd && launch.method != Method::kFft
            ? std::vector<std::string>{"all direct", "direct, " + name_of(tried.mode),
                                       name_of(damage)}
            : std::vector<std::string>{name_of(launch.method)};
    for (const std::string& group : groups) {
      Rates& rates = rates_[group];
      ++rates.faults;
      if (found) rates.smallest = std::min(rates.smallest, size);
      if (size <= kLargeFault) continue;
      ++rates.large;
      rates.found += static_cast<int>(found);
      rates.by_tolerance += static_cast<int>(by_tolerance);
    }
    return true;
  }

  bool report() {
    std::cout << "| Faults | Injected | Above 30x | Of those, found | By `assert_close` | Smallest "
                 "found |\n|---|---|---|---|---|---|\n";
    for (const auto& [group, rates] : rates_) {
      std::cout << text("| {} | {} | {} | {} | {} | {:.2g}x |\n", group, rates.faults, rates.large,
                        rates.found, rates.by_tolerance, rates.smallest);
    }
    const Rates& all = rates_["all direct"];
    return all.large > 0 && 100 * all.found >= 99 * all.large;
  }

 private:
  /// Some convolutions take one of the last four algorithms, FFT and Winograd, where that can run.
  static Launch run_healthy(testing::LayerBench& bench, double choice) {
    const std::vector<std::string> names = conv_algorithm_names();
    try {
      if (choice < 0.5)
        return bench.run(
            {.conv_algorithm = names.at(names.size() - 1 - static_cast<size_t>(choice * 8))});
    } catch (const Unsupported&) {
      return bench.run();
    }
    return bench.run();
  }

  bool is_found(const testing::LayerBench& bench, const Launch& launch,
                const std::vector<double>& healthy, const std::vector<double>& faulty, Side side,
                bool as_precision) {
    Injector first(backend_, side == Side::kCapture ? faulty : healthy, launch);
    Injector second(backend_, side == Side::kCapture ? healthy : faulty, launch);
    ReplayProgress quiet;
    capture(model_around(bench), first, {.keep = Keep::kDigest}, folder_ / "sweep.h5", quiet);
    const Bundle bundle = open_bundle(folder_ / "sweep.h5");
    Report report = replay_outline(bundle, {});
    replay(bundle, second, {}, report, quiet);
    const LayerReport* layer = first_divergence(report);
    if (layer == nullptr || layer->name != "tested" || layer->side != side) return false;
    const int64_t position = layer->divergence.value().position.value();
    return faulty[position] != healthy[position] &&
           (!as_precision || layer->verdict == Verdict::kPrecision);
  }

  Backend& backend_;
  testing::ScratchFolder folder_;
  std::map<std::string, Rates> rates_;
};

}  // namespace

bool count_found_faults(Backend& backend, CaseMaker& maker, int64_t faults) {
  FaultSweep sweep(backend);
  for (int64_t done = 0; done < faults;) done += sweep.attempt(maker.next()) ? 1 : 0;
  return sweep.report();
}

}  // namespace firstdiff::sweep
