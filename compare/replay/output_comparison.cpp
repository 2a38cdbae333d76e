#include "compare/replay/output_comparison.h"

#include <algorithm>

#include "capture/run/bundle_sources.h"
#include "kernels/core/views.h"
#include "kernels/cpu/upload.h"

namespace firstdiff {

OutputComparison::OutputComparison(const Bundle& bundle, const LayerRun& layer, Transfer& transfer)
    : transfer_(transfer) {
  const Recording& recording = bundle.recording();
  for (const LayerRun::Result& result : layer.results()) {
    if (!recording.tensors[result.tensor]) continue;
    const OutputPair& pair = pairs_.emplace_back(
        OutputPair{result.output,
                   open_.emplace_back(bundle, result.tensor).known(),
                   {result.values->type(), result.digests, result.values.get()}});
    if (pair.same_bits() || pair.capture.all == nullptr) continue;
    captured_.push_back(
        {pairs_.size() - 1, recording.graph.tensor(result.tensor).name, result.values.get()});
  }
}

void OutputComparison::start_loading() {
  Memory& memory = transfer_.device().memory();
  // On the host the referee keeps every core busy.
  if (captured_.empty() || memory.is_host()) return;
  int64_t bytes = 0;
  for (const Captured& it : captured_) bytes += byte_count(pairs_[it.pair].capture.type);
  // If memory is short, it is left to the referee and the reruns.
  constexpr int64_t kRoom = 4;
  if (bytes > kChunkBytes && bytes < memory.free_bytes() / kRoom)
    loading_ = std::async(std::launch::async, [this] { load(); });
}

// Only the chunks that differ are read.
void OutputComparison::load() {
  for (Captured& it : captured_) {
    const OutputPair& pair = pairs_[it.pair];
    const KnownValues& stored = pair.capture;
    const int64_t bytes = byte_count(stored.type);
    Memory& memory = transfer_.device().memory();
    it.buffer = memory.allocate(bytes);
    it.values = contiguous_view(it.buffer.get(), stored.type);
    std::vector<int64_t> chunks;
    for (int64_t chunk = 0; chunk < chunk_count(bytes); ++chunk) {
      if (stored.type != pair.replay.type || stored.digests[chunk] != pair.replay.digests[chunk])
        chunks.push_back(chunk);
    }
    if (std::ssize(chunks) < chunk_count(bytes))
      memory.copy(it.buffer.get(), it.replayed->data(), bytes);
    const std::vector<uint64_t> read = transfer_.upload(*stored.all, it.buffer.get(), chunks);
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (read[i] != stored.digests[chunks[i]]) fail_damaged(it.name);
    }
  }
}

void OutputComparison::finish_loading() {
  if (loading_.valid()) loading_.wait();
}

void OutputComparison::measure() {
  loading_.valid() ? loading_.get() : load();
  for (const Captured& it : captured_) {
    OutputPair& pair = pairs_[it.pair];
    verify_upload(transfer_.device(), it.values.data, reach_of(it.values), pair.capture.digests);
    pair.difference = transfer_.device().difference(it.values, it.replayed->view());
  }
}

std::optional<Call> OutputComparison::as_captured(Call call) const {
  const auto differs = [](const OutputPair& pair) { return !pair.same_bits(); };
  if (std::ranges::count_if(pairs_, differs) != std::ssize(captured_)) return std::nullopt;
  for (const Captured& it : captured_) {
    View& output = call.outputs[pairs_[it.pair].output];
    if (it.values.dtype != output.dtype) return std::nullopt;
    output = it.values;
  }
  return call;
}

bool OutputComparison::substitute(LayerRun& layer) const {
  for (const Captured& it : captured_) layer.replace(pairs_[it.pair].output, it.values);
  return !captured_.empty();
}

}  // namespace firstdiff
