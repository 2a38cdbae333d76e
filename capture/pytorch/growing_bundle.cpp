#include "capture/pytorch/growing_bundle.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/anonymous.h"
#include "base/binary_codec.h"
#include "base/profile.h"
#include "capture/pytorch/torch_stack.h"
#include "formats/core/custom_kernel.h"
#include "formats/core/json.h"
#include "formats/core/program_results.h"
#include "kernels/cpu/host_memory.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff::pytorch {
namespace {

template <class Item>
void move_to_end(std::vector<Item>& list, std::vector<Item>& more) {
  std::ranges::move(more, std::back_inserter(list));
}

/// The latest results that no layer has read, in storages that the script has not freed.
std::vector<TensorId> unread_results(const Graph& graph, const std::set<StorageId>& freed) {
  std::map<StorageId, TensorId> latest;
  for (const Layer& layer : graph.layers) {
    for (const TensorId input : layer.inputs) {
      if (input != kNoTensor) latest.erase(graph.tensor(input).storage);
    }
    for (const auto& [tensor, role] : layer.outputs) {
      const StorageId storage = graph.tensor(tensor).storage;
      latest.erase(storage);
      if (role != Role::kUndefined && !freed.contains(storage)) latest[storage] = tensor;
    }
  }
  std::vector<TensorId> ids;
  ids.reserve(latest.size());
  for (const auto& [storage, tensor] : latest) ids.push_back(tensor);
  std::ranges::sort(ids);
  return ids;
}

/// Sets the graph's outputs, and adds the results that the program has only kept.
void add_final_outputs(Recording& recording, const std::set<StorageId>& freed) {
  // The bundle has little room left for what comes after its last layer.
  constexpr int64_t kMostKept = 10'000;
  Graph& graph = recording.graph;
  const std::map<TensorId, size_t> taken = outputs_behind_results(recording);
  std::vector<TensorId> kept = unread_results(graph, freed);
  std::erase_if(kept, [&](TensorId id) { return taken.contains(id); });
  for (const auto& [output, result] : taken) graph.outputs.push_back(output);
  if (taken.empty()) graph.outputs = kept;
  kept.erase(kept.begin(), kept.end() - std::min(std::ssize(kept), kMostKept));
  for (const Layer& layer : graph.layers) {
    for (const Output& output : layer.outputs) {
      if (!std::ranges::binary_search(kept, output.tensor)) continue;
      recording.results.push_back({.tensor = output.tensor,
                                   .step = layer.origin ? layer.origin->step : std::nullopt,
                                   .layers_before = std::ssize(graph.layers)});
    }
  }
}

}  // namespace

Spill spill_for(const std::filesystem::path& bundle) {
  constexpr int64_t kBudget = int64_t{1} << 30;
  std::error_code ignored;
  return {kBudget,
          {std::filesystem::temp_directory_path(ignored), "/var/tmp",
           std::filesystem::absolute(bundle, ignored).parent_path()}};
}

GrowingBundle::GrowingBundle(const std::filesystem::path& path, const Opening& opening)
    : spill_(spill_for(path)),
      shared_(OwnedDescriptor(static_cast<int>(opening.shared_memory))),
      writer_(path, DiskSpace::kReservedAhead),
      recording_{.producer = "firstdiff " FIRSTDIFF_VERSION,
                 .referee = kRefereeVersion,
                 .keep = opening.keep} {}

bool GrowingBundle::receive(Channel& channel, const std::function<bool()>& has_crashed) {
  while (const std::optional<std::string> message = channel.receive()) {
    auto additions = BinaryReader(*message).next<Additions>();
    const bool is_last = additions.is_last;
    const bool cut_short = additions.cut_short;
    const std::lock_guard lock(at_work_);
    add(std::move(additions));
    // After a faulty layer, the error is most likely its effect, and nothing important is missing.
    const auto passes = [](const LayerRecord& it) {
      return it.finding.verdict <= Verdict::kRounding;
    };
    if (cut_short && std::ranges::all_of(recording_.layers, passes))
      end_as_incomplete("the script stopped with an error");
    if (is_last) return true;
  }
  const std::lock_guard lock(at_work_);
  if (!begun_ || !shared_.operator_runs()) {
    end_as_incomplete("the recording process ended early");
    return false;
  }
  const bool crashed = has_crashed();
  add_unfinished_layer(recording_, std::move(*begun_),
                       crashed ? "the recording process crashed while this ran"
                               : "the recording process was ended while this ran",
                       crashed);
  writer_.describe(recording_);
  return false;
}

void GrowingBundle::add(Additions additions) {
  for (const ValuePiece& piece : additions.values) store(piece);
  if (!additions.stack.empty())
    recording_.stack = described_stack(parse_event(additions.stack), swapped_files());
  if (additions.rank) recording_.rank = additions.rank;
  Graph& graph = recording_.graph;
  for (ProgramResult& result : additions.results) result.layers_before = std::ssize(graph.layers);
  move_to_end(recording_.results, additions.results);
  move_to_end(graph.storages, additions.storages);
  move_to_end(graph.tensors, additions.tensors);
  move_to_end(graph.sources, additions.sources);
  move_to_end(graph.layers, additions.layers);
  move_to_end(recording_.tensors, additions.tensor_records);
  move_to_end(recording_.layers, additions.layer_records);
  move_to_end(recording_.notes, additions.notes);
  freed_.insert(additions.freed.begin(), additions.freed.end());
  begun_ = std::move(additions.begun);
  if (additions.suspect) take(*additions.suspect);
  if (additions.layers.empty() && additions.results.empty()) return;
  const Timed timed("describing layers");
  writer_.describe(recording_);
}

void GrowingBundle::take(const SuspectNews& news) {
  std::vector<LayerRecord>& records = recording_.layers;
  if (news.use.empty()) {
    const auto latest = std::find_if(records.rbegin(), records.rend(),
                                     [](const LayerRecord& it) { return is_suspect(it.finding); });
    if (latest != records.rend()) suspects_[news.number] = records.rend() - latest - 1;
    return;
  }
  const auto suspect = suspects_.extract(news.number);
  if (!suspect || !is_suspect(records[suspect.mapped()].finding)) return;
  Finding& finding = records[suspect.mapped()].finding;
  finding.verdict = Verdict::kWrong;
  finding.note = "judged by what needs no reference";
  finding.diagnosis = {anonymous(news.use)};
  // This tells a replay that the same elements are no padding (python/firstdiff/calls/call.py).
  FrameworkCall& call = recording_.graph.layers[suspect.mapped()].framework.value();
  nlohmann::json arguments = parse_json_text(call.arguments, "a call");
  const Place first = finding.first_failures.front().place;
  arguments["custom"]["used"] = {call.results.at(first.output), first.position, finding.failing};
  call.arguments = arguments.dump();
  writer_.describe_again(recording_);
}

void GrowingBundle::store(const ValuePiece& piece) {
  const Timed timed("storing tensors");
  const int64_t whole = byte_count(piece.type);
  std::span<const std::byte> bytes = piece.shared_at < 0 ? std::as_bytes(std::span(piece.small))
                                                         : shared_.at(piece.shared_at, piece.bytes);
  if (std::ssize(bytes) > whole - gathered_bytes_) fail("'{}' has too many bytes", piece.label);
  if (std::ssize(bytes) < whole) {
    if (!gathered_) gathered_ = host_memory().allocate(whole);
    host_memory().copy(gathered_.get() + gathered_bytes_, bytes.data(), std::ssize(bytes));
    gathered_bytes_ += std::ssize(bytes);
    bytes = {gathered_.get(), static_cast<size_t>(gathered_bytes_)};
  }
  if (std::ssize(bytes) == whole) {
    const auto chunk = [&](int64_t offset, int64_t size, int /*slot*/) {
      return bytes.subspan(offset, size);
    };
    writer_.write(piece.label, piece.type, chunk, piece.base);
    gathered_.reset();
    gathered_bytes_ = 0;
  }
  if (piece.shared_at >= 0) shared_.release(piece.shared_at, piece.bytes);
}

void GrowingBundle::end_as_incomplete(const std::string& cause) {
  truncate_recording(recording_, writer_.described());
  const auto is_named = [&](const Layer& layer) { return layer.name == "the rest"; };
  if (std::ranges::any_of(recording_.graph.layers, is_named)) return;
  add_unfinished_layer(recording_, {{.name = "the rest", .call = "unseen::the rest"}},
                       cause + ", so later operators are missing", false);
}

void GrowingBundle::take_from_receiver() {
  writer_.interrupt();
  at_work_.lock();
}

Recording GrowingBundle::finish(const Notes& notes) {
  add_final_outputs(recording_, freed_);
  recording_.notes.insert(recording_.notes.end(), notes.begin(), notes.end());
  if (recording_.layers.empty())
    recording_.notes.emplace_back("no operator ran, or none was chosen");
  writer_.finish(recording_);
  return std::move(recording_);
}

}  // namespace firstdiff::pytorch
