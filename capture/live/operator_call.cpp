#include "capture/live/operator_call.h"

#include <algorithm>

#include "base/anonymous.h"
#include "base/profile.h"
#include "capture/live/translation.h"
#include "capture/pytorch/requests.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/run/new_nonfinite.h"

namespace firstdiff::live {
namespace {

/// Replaces the view's position among the storages by that storage's number.
const LiveStorage& renumber(Tensor& view, std::span<const LiveStorage> storages) {
  if (view.storage < 0 || view.storage >= std::ssize(storages))
    fail("a view names storage {} of {}", view.storage, storages.size());
  const LiveStorage& storage = storages[view.storage];
  view.storage = storage.number;
  return storage;
}

}  // namespace

OperatorCall::OperatorCall(const Begin& begin, Naming names, std::span<const LiveStorage> storages)
    : naming(std::move(names)),
      inputs(begin.inputs),
      layer{.name = naming.layer,
            .op = kOpaque,
            .call = begin.call,
            .permissions = begin.permissions,
            .framework = FrameworkCall{.arguments = begin.arguments, .random = begin.random},
            .origin = naming.origin} {
  for (Tensor& view : inputs) before.include(renumber(view, storages), view);
  std::vector<int64_t> written;
  for (Tensor view : begin.written) {
    const LiveStorage& storage = renumber(view, storages);
    written.push_back(storage.number);
    // The rest of a storage that is written in part may have changed unseen.
    if (byte_count(view.type) < storage.bytes) before.include(storage, view);
  }
  before.freeze(written);
  layer.framework->on_gpu = before.gpu() >= 0;
}

std::vector<bool> OperatorCall::changed_inputs() {
  Snapshot now;
  for (const Tensor& view : inputs) now.include(before.parts().at(view.storage).storage, view);
  now.freeze({});
  Summaries summaries;
  for (const Tensor& view : inputs) {
    summaries.want(before.view(view));
    summaries.want(now.view(view));
  }
  std::vector<bool> changed(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    changed[i] =
        summaries.of(before.view(inputs[i])).digests != summaries.of(now.view(inputs[i])).digests;
  }
  return changed;
}

PlacedView OperatorCall::place(const TranslatedOperand& operand) {
  if (!operand.view) return {&cpu_device(), {}};
  if (!operand.constant) return (operand.drawn ? after : before).view(*operand.view);
  const TensorType& type = operand.view->type;
  return {&cpu_device(),
          contiguous_view(&constants_.emplace_back(encode(type.dtype, *operand.constant)), type)};
}

void OperatorCall::end(End end, std::span<const LiveStorage> storages, Notes& notes) {
  for (OutputView& output : end.outputs)
    after.include(renumber(output.view, storages), output.view);
  after.freeze({});
  outputs = results_ = end.outputs;
  FrameworkCall& framework = layer.framework.value();
  if (end.translation) {
    for (TranslatedOperand& operand : end.translation->inputs) {
      if (operand.view && !operand.constant) renumber(*operand.view, storages);
    }
    for (Tensor& view : end.translation->outputs) renumber(view, storages);
    try {
      outputs = translated_outputs(end, before, after);
      own_inputs = std::move(end.translation->inputs);
      layer.op = end.translation->op;
      layer.attributes = std::move(end.translation->attributes);
      framework.own_inputs = std::ssize(own_inputs);
      framework.own_outputs = std::ssize(end.translation->outputs);
    } catch (const Error& error) {
      notes.push_back(text("a call of {} is opaque, since {}", layer.call, error.what()));
    }
  }
  if (end.arguments) framework.arguments = *end.arguments;
  framework.on_gpu = gpu() >= 0;
  framework.random |= end.random;
  for (const TranslatedOperand& operand : own_inputs) {
    placed_inputs.push_back(place(operand));
    if (operand.drawn) framework.arguments.clear();  // PyTorch would draw again.
  }
  for (const Tensor& view : inputs) placed_inputs.push_back(before.view(view));
  for (const OutputView& output : outputs) {
    if (output.padded) framework.padded.push_back(std::ssize(layer.outputs));
    framework.results.push_back(output.result);
    layer.outputs.push_back({kNoTensor, output.role});
    if (output.role != Role::kUndefined) summaries_after.want(after.view(output.view), true);
  }
  record.status = LayerStatus::kRan;
  record.launch = pytorch::torch_launch(layer.call, {});
  record.launch.kernels = std::move(end.kernels);
}

void OperatorCall::summarize_results() { after.take_digests(summaries_after); }

/// The one device that has all operands, apart from single numbers, or else the CPU.
Device& OperatorCall::best_device() {
  std::vector<PlacedView> operands = placed_inputs;
  for (const OutputView& output : outputs) {
    if (output.role != Role::kUndefined) operands.push_back(after.view(output.view));
  }
  std::erase_if(operands, [](const PlacedView& it) {
    return it.view.count() <= 1 && it.device->memory().is_host();
  });
  const auto is_elsewhere = [&](const PlacedView& it) { return it.device != operands[0].device; };
  return operands.empty() || std::ranges::any_of(operands, is_elsewhere) ? cpu_device()
                                                                         : *operands[0].device;
}

OperatorCall::CallOnDevice OperatorCall::on_device(Device& device) {
  CallOnDevice moved{{&layer}};
  const auto brought = [&](const PlacedView& placed, bool is_needed) {
    if (!is_needed || placed.device == &device || !placed.view.present()) return placed.view;
    if (device.memory().is_host()) return on_host(placed, moved.copies);
    View view = placed.view;
    const int64_t bytes = reach_of(view);
    view.data = moved.copies.emplace_back(device.memory().allocate(bytes)).get();
    device.memory().upload(view.data,
                           {static_cast<std::byte*>(placed.view.data), static_cast<size_t>(bytes)});
    return view;
  };
  for (size_t i = 0; i < placed_inputs.size(); ++i)
    moved.call.inputs.push_back(
        brought(placed_inputs[i], layer.op == kOpaque || i < own_inputs.size()));
  // A rule may read an undefined one too, such as the seed that attention leaves on the CPU.
  for (const OutputView& output : outputs)
    moved.call.outputs.push_back(brought(after.view(output.view), true));
  return moved;
}

void OperatorCall::find_nonfinite(Device& device, const Call& call) {
  std::vector<ValueKinds> made;
  for (const OutputView& output : outputs) {
    made.push_back(output.role == Role::kUndefined
                       ? 0
                       : summaries_after.of(after.view(output.view), true).kinds);
  }
  record.nonfinite = find_new_nonfinite(device, call, made);
}

void OperatorCall::judge_translated(bool cpu_may_help, Notes& notes) {
  const Timed timed("judging layers");
  const auto judge_on = [&](Device& device) {
    const CallOnDevice moved = on_device(device);
    record.finding = judge(device, moved.call, Method::kUnknown);
    find_nonfinite(device, moved.call);
  };
  Device& device = best_device();
  if (device.memory().is_host()) return judge_on(device);
  try {
    return judge_on(device);
  } catch (const OutOfMemory&) {
    // The script's memory has priority. There may be more room at the next layer.
    record.finding = {.note = "the GPU had no room for the referee"};
  } catch (const Error& error) {
    if (!cpu_may_help) throw;
    notes.push_back(text("the referee worked on the CPU: {}", anonymous(error.what())));
  }
  if (cpu_may_help) judge_on(cpu_device());
}

void OperatorCall::judge_opaque(Channel& channel) {
  const Timed timed("judging layers");
  try {
    Device& device = best_device();
    const CallOnDevice moved = on_device(device);
    find_nonfinite(device, moved.call);
    pytorch::PreparedRequest prepared("reference", moved.call);
    prepared.request().gpu = gpu();
    pytorch::send_message(channel, prepared.request());
    record.finding = pytorch::judge_by_answer(channel, device, moved.call);
  } catch (const pytorch::Hangup&) {
    record.finding = {.note = "the float64 result was not finished"};
  } catch (const OutOfMemory&) {
    record.finding = {.note = "there was no room for the referee"};
  }
}

/// The referee reads the operands where they lie, so its objection counts only if they have not
/// changed since their digests were taken.
bool OperatorCall::operands_have_changed() const {
  Summaries now;
  const auto has_changed = [&](const auto& entry) {
    return now.of(entry.second.bytes()).digests != entry.second.digests;
  };
  return std::ranges::any_of(before.parts(), has_changed) ||
         std::ranges::any_of(after.parts(), has_changed);
}

/// One of PyTorch's in-place operators must leave the rest of the storage unchanged. `out=` calls
/// are exempt: they may use more of the storage as scratch memory, and then resize it.
void OperatorCall::check_surroundings() {
  const std::string_view name = std::string_view(layer.call).substr(0, layer.call.find('.'));
  if (!name.starts_with("aten::") || !name.ends_with('_')) return;
  std::map<int64_t, int64_t> results_in;
  for (const OutputView& result : results_) ++results_in[result.view.storage];
  for (const OutputView& result : results_) {
    const Tensor& view = result.view;
    if (results_in[view.storage] > 1 || after.parts().at(view.storage).storage.watched == 0)
      continue;
    const std::optional<int64_t> element = first_change_outside(before, after, view);
    if (!element) continue;
    record.finding.verdict = Verdict::kWrong;
    record.finding.diagnosis.push_back(
        text("It wrote out of bounds: to element {} of the storage, which is no part of result {}.",
             *element, result.result));
  }
}

void OperatorCall::conclude(bool had_other_writer) {
  check_surroundings();
  if (is_failure(record.finding.verdict) && (had_other_writer || operands_have_changed()))
    record.finding = {.note = kOperandWasWritten};
}

}  // namespace firstdiff::live
