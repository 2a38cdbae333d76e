#include "capture/run/layer_run.h"

#include <algorithm>

#include "base/anonymous.h"
#include "base/profile.h"
#include "capture/run/arrangement.h"
#include "capture/run/remedies.h"
#include "kernels/core/views.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/run/evaluate.h"
#include "kernels/run/new_nonfinite.h"

namespace firstdiff {

namespace {

/// For each element, whether all its bytes are `byte`.
std::vector<bool> filled_with(const Packed& values, uint8_t byte) {
  const int64_t size = size_of(values.type().dtype);
  std::vector<bool> filled;
  std::vector<std::byte> chunk;
  for (int64_t start = 0; start < values.bytes(); start += kChunkBytes) {
    chunk.resize(static_cast<size_t>(std::min(kChunkBytes, values.bytes() - start)));
    values.read(start, chunk);
    for (auto at = chunk.begin(); at != chunk.end(); at += size)
      filled.push_back(std::count(at, at + size, std::byte{byte}) == size);
  }
  return filled;
}

}  // namespace

std::vector<std::string> stray_writes(GraphMemory& memory, const Layer& layer) {
  std::vector<std::string> sentences;
  for (const Output& output : layer.outputs) {
    if (const auto where = memory.guard_damage(output.tensor)) {
      sentences.push_back(text("It wrote out of bounds: {} of '{}'.", *where,
                               memory.graph().tensor(output.tensor).name));
    }
  }
  return sentences;
}

LayerRun::LayerRun(GraphMemory& memory, int64_t index, Progress& progress)
    : memory_(memory), index_(index), progress_(progress) {
  progress.enter(index, Phase::kPreparing);
  call_ = memory.prepare(index);
  const std::vector<TensorId>& inputs = layer().inputs;
  inputs_known_ = std::ranges::all_of(inputs, [&](TensorId id) { return memory.known(id); });
  if (!inputs_known_) return;
  for (const TensorId id : inputs) record_.input_digests.push_back(memory.digest(id));
  preserved_ = with_inputs_preserved(memory.device().memory(), call_, copies_);
}

LayerRun::~LayerRun() { memory_.retire(index_); }

void LayerRun::skip(LayerStatus status, std::string reason) {
  record_.status = status;
  record_.finding = {
      .verdict = status == LayerStatus::kCrashed ? Verdict::kCrashed : Verdict::kIncomplete,
      .note = std::move(reason)};
  for (const Output& output : layer().outputs) memory_.forget(output.tensor);
}

void LayerRun::run(Backend& backend, const Tuning& tuning) {
  if (!inputs_known_)
    return skip(LayerStatus::kSkipped, "an earlier layer left its inputs unknown");
  progress_.enter(index_, Phase::kRunning);
  backend_ = &backend;
  const Timed timed("running layers");
  try {
    record_.launch = run_arranged(backend, call_, tuning);
  } catch (const Unsupported& error) {
    progress_.enter(index_, Phase::kJudging);
    return skip(LayerStatus::kSkipped, anonymous(error.what()));
  }
  progress_.enter(index_, Phase::kJudging);
  collect();
}

void LayerRun::load(Transfer& transfer, const std::vector<ArrayPtr>& outputs,
                    const Launch& launch) {
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    if (outputs[i]) replace(i, transfer, *outputs[i]);
  }
  record_.launch = launch;
  progress_.enter(index_, Phase::kJudging);
  collect();
}

void LayerRun::draw_afresh(Backend& backend, const Tuning& tuning) {
  if (!inputs_known_) return;
  progress_.enter(index_, Phase::kRunning);
  try {
    const Launch launch = run_arranged(backend, call_, tuning);
    progress_.enter(index_, Phase::kJudging);
    own_draw_ = judge_run(backend, preserved_, launch.method);
  } catch (const Unsupported& error) {
    own_draw_ = {.note = text("its recorded result is reused: {}", anonymous(error.what()))};
  }
}

void LayerRun::collect() {
  record_.status = LayerStatus::kRan;
  std::vector<ValueKinds> made(call_.outputs.size());
  for (int64_t i = 0; i < std::ssize(call_.outputs); ++i) {
    const auto [tensor, role] = layer().outputs[i];
    if (role == Role::kUndefined) continue;
    auto values = std::make_unique<Packed>(memory_.device(), call_.outputs[i]);
    const SummaryRequest request{values->view()};
    ViewSummary summary = std::move(device().summarize({&request, 1}).front());
    made[i] = summary.kinds;
    memory_.set(tensor, combined_digest(values->type(), summary.digests));
    results_.push_back({i, tensor, std::move(values), std::move(summary.digests)});
  }
  if (inputs_known_) record_.nonfinite = find_new_nonfinite(device(), preserved_, made);
}

void LayerRun::judge() {
  const Timed timed("judging layers");
  if (!ran()) return;
  if (!inputs_known_) {
    record_.finding = {.note = "its inputs are not known"};
  } else if (own_draw_) {
    record_.finding = *own_draw_;
  } else if (backend_ != nullptr) {
    record_.finding = judge_run(*backend_, preserved_, record_.launch.method);
  } else {
    record_.finding = firstdiff::judge(memory_.device(), preserved_, record_.launch.method);
  }
}

void LayerRun::replace(int64_t output, Transfer& transfer, const Array& values) {
  transfer.load(call_.outputs[output], values);
  memory_.set(layer().outputs[output].tensor, std::nullopt);
}

void LayerRun::replace(int64_t output, const View& values) {
  memory_.device().assign(call_.outputs[output], values);
  memory_.set(layer().outputs[output].tensor, std::nullopt);
}

void LayerRun::examine(Backend& backend, const RunOptions& options) {
  if (!ran() || backend_ == nullptr) return;
  check_surroundings();
  if (!is_failure(record_.finding.verdict) && record_.finding.first_nonfinite)
    check_markers(backend, options.tuning);
  const bool suspect = record_.finding.verdict == Verdict::kWrong && record_.finding.failing > 0;
  check_repeats(backend, options.tuning, std::max<int64_t>(options.repeat, suspect ? 3 : 1));
}

void LayerRun::seek_remedies(Backend& backend, const Tuning& tuning) {
  // A crash in these runs must not count as the layer's own, so the phase is left unchanged.
  Rerun rerun(backend, call_, preserved_, [](Phase /*phase*/) {});
  firstdiff::seek_remedies(rerun, tuning, record_.launch, result_digests(), record_.finding);
}

void LayerRun::check_surroundings() {
  const Graph& graph = memory_.graph();
  std::vector<std::string> damage = stray_writes(memory_, layer());
  Finding& finding = record_.finding;
  for (size_t i = 0; i < preserved_.inputs.size(); ++i) {
    if (!preserved_.inputs[i].present() || memory_.is_undefined(layer().inputs[i])) continue;
    const Packed input(memory_.device(), preserved_.inputs[i]);
    if (combined_digest(input.type(), input.digests()) == record_.input_digests[i]) continue;
    damage.push_back(
        text("Its input '{}' was overwritten, by this layer or by one since it was made.",
             graph.tensor(layer().inputs[i]).name));
    memory_.set(layer().inputs[i], std::nullopt);  // So that later readers are not blamed too.
    finding = {};  // The referee may have seen other values than the layer did.
  }
  if (damage.empty()) return;
  finding.verdict = Verdict::kWrong;
  finding.diagnosis.insert(finding.diagnosis.end(), damage.begin(), damage.end());
}

void LayerRun::check_markers(Backend& backend, const Tuning& tuning) {
  constexpr uint8_t kOtherMarker = 0x5A;
  for (const Result& result : results_) {
    const View& output = call_.outputs[result.output];
    const std::vector<bool> marked = filled_with(*result.values, kMarkerByte);
    if (std::ranges::find(marked, true) == marked.end()) continue;
    Rerun rerun(backend, call_, preserved_, [&](Phase phase) { progress_.enter(index_, phase); });
    rerun.run(tuning, layer().permissions, kOtherMarker);
    const std::vector<bool> again = filled_with(Packed(memory_.device(), output), kOtherMarker);
    rerun.restore();
    for (int64_t position = 0; position < std::ssize(marked); ++position) {
      if (!marked[position] || !again[position]) continue;
      record_.finding.verdict = Verdict::kWrong;
      record_.finding.note.clear();
      record_.finding.diagnosis = {text("Element {} of '{}' was never written.",
                                        index_text(coordinate(position, shape_of(output))),
                                        memory_.graph().tensor(result.tensor).name)};
      return;
    }
  }
}

void LayerRun::check_repeats(Backend& backend, const Tuning& tuning, int64_t runs) {
  if (runs <= 1) return;
  Rerun rerun(backend, call_, preserved_, [&](Phase phase) { progress_.enter(index_, phase); });
  record_.finding = with_repeats(rerun, tuning, runs, result_digests(), record_.finding);
}

std::vector<std::vector<uint64_t>> LayerRun::result_digests() const {
  std::vector<std::vector<uint64_t>> digests;
  for (const Result& result : results_) digests.push_back(result.digests);
  return digests;
}

}  // namespace firstdiff
