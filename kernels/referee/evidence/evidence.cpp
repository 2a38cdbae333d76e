#include "kernels/referee/evidence/evidence.h"

#include <algorithm>
#include <numeric>

#include "kernels/run/invocation.h"
#include "kernels/run/packed.h"

namespace firstdiff {

ErrorStatistics scan_output(Device& device, const Plan& plan, const Call& call, int output,
                            const Arithmetic& arithmetic, uint32_t* failures, bool tiles) {
  Invocation invocation = bind(plan, call, output, arithmetic, true);
  invocation.failures = failures;
  invocation.allow_tiles = tiles;
  ErrorStatistics all;
  with_tables(device, invocation, [&](const Invocation& part) { all.merge(device.judge(part)); });
  const uint64_t judged = std::accumulate(all.histogram.begin(), all.histogram.end(), uint64_t{0});
  if (judged != static_cast<uint64_t>(call.outputs[output].count())) throw UnconfirmedScan();
  return all;
}

Evidence::Evidence(const LayerFacts& layer, bool tiles)
    : layer_(layer),
      tiles_(tiles),
      recomputer_(layer.device().memory(), layer.plan(), layer.call()) {}

Scan Evidence::scan(const Prediction& prediction) const {
  return {prediction, scan_output(layer_.device(), layer_.plan(), layer_.call(), layer_.output(),
                                  prediction.arithmetic, nullptr, tiles_)};
}

void Evidence::keep_if_closer(const Scan& scan) {
  if (closest_ && scan.failing() >= closest_->failing()) return;
  closest_ = scan;
  if (!scan.prediction.loose) closest_tight_ = scan;
  failures_.reset();
}

void Evidence::forget_scans() {
  closest_ = closest_tight_ = std::nullopt;
  failures_.reset();
}

Place Evidence::place_of(uint64_t rank) const { return {layer_.output(), ranked_position(rank)}; }

Recomputer::Result Evidence::element(uint64_t rank, const Arithmetic& arithmetic) {
  if (ranked_position(rank) >= layer_.result().count()) throw UnconfirmedScan();
  return recomputer_.at(place_of(rank), arithmetic);
}

std::vector<Recomputer::Result> Evidence::elements(int64_t count, const Arithmetic& arithmetic) {
  return recomputer_.at(spread_places(layer_.output(), layer_.result().count(), count), arithmetic);
}

const ErrorSample& Evidence::sample() {
  if (sample_) return *sample_;
  const Operand y = operand_of(layer_.result());
  const std::vector<double> channels = bias();
  const bool biased = y.rank > 1 && std::ssize(channels) == y.shape[1];
  ErrorSample sample;
  for (const auto& sampled : elements(ErrorSample::kSize, plain_arithmetic(y.dtype))) {
    const JudgedElement& element = sampled.element;
    if (!is_finite(element.value - element.reference)) continue;
    if (std::ranges::count(sample.references, element.reference) == 0)
      sample.distinct.push_back(element);
    sample.places.push_back(element.place);
    sample.references.push_back(element.reference);
    sample.errors.push_back(element.value - element.reference);
    sample.biases.push_back(biased ? channels[y.index_of(element.place.position)[1]] : 0);
  }
  return sample_.emplace(std::move(sample));
}

const Failures& Evidence::failures() {
  if (failures_) return *failures_;
  Device& device = layer_.device();
  const int64_t bytes = math::divide_up(layer_.result().count(), 32) * 4;
  const Buffer buffer = device.memory().allocate(bytes);
  device.memory().fill(buffer.get(), 0, bytes);
  auto* bitmap = reinterpret_cast<uint32_t*>(buffer.get());
  scan_output(device, layer_.plan(), layer_.call(), layer_.output(),
              closest().prediction.arithmetic, bitmap, tiles_);
  Failures failures{summarize_failures(device.memory(), bitmap, closest().failing(),
                                       Packed(device, layer_.result()))};
  if (failures.summary.failing != closest().failing()) throw UnconfirmedScan();
  failures.first = failing_among(failures.summary.first);
  if (failures.first.empty()) throw UnconfirmedScan();
  failures.spread = failing_among(failures.summary.spread);
  return failures_.emplace(std::move(failures));
}

std::vector<double> Evidence::bias() const {
  const std::vector<View>& inputs = layer_.call().inputs;
  const bool has_one = layer_.is_product() && inputs.size() > 2 && inputs[2].rank == 1;
  return has_one ? read_values(Packed(layer_.device(), inputs[2])) : std::vector<double>{};
}

std::vector<JudgedElement> Evidence::failing_among(const std::vector<int64_t>& positions) {
  std::vector<Place> places;
  places.reserve(positions.size());
  for (const int64_t position : positions) places.push_back({layer_.output(), position});
  std::vector<JudgedElement> failing;
  for (const Recomputer::Result& result : recomputer_.at(places, closest().prediction.arithmetic)) {
    if (!result.right) failing.push_back(result.element);
  }
  return failing;
}

}  // namespace firstdiff
