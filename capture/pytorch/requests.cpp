#include "capture/pytorch/requests.h"

#include <algorithm>
#include <numeric>

#include "formats/anonymous.h"
#include "formats/kernel_name.h"
#include "kernels/referee/by_framework.h"
#include "kernels/views.h"

namespace firstdiff::pytorch {

PreparedRequest::PreparedRequest(const std::string& task, const Call& call) {
  const Layer& layer = *call.layer;
  const FrameworkCall& framework = layer.framework.value();
  request_ = {task, layer.call, framework.arguments, layer.permissions};

  const std::span inputs = std::span(call.inputs).subspan(framework.own_inputs);
  const auto start_of = [&](size_t i) { return static_cast<const std::byte*>(inputs[i].data); };
  std::vector<size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return start_of(a) < start_of(b); });
  request_.inputs.resize(inputs.size());
  for (const size_t i : order) {
    const View& view = inputs[i];
    if (starts_.empty() || start_of(i) >= starts_.back() + request_.blocks.back().bytes) {
      starts_.push_back(start_of(i));
      const auto address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(view.data));
      request_.blocks.push_back({.misalignment = address % kAlignment});
    }
    const int64_t offset = start_of(i) - starts_.back();
    int64_t& bytes = request_.blocks.back().bytes;
    bytes = std::max(bytes, offset + reach_of(view));
    request_.inputs[i] = {.type = type_of(view),
                          .strides = {view.strides.begin(), view.strides.begin() + view.rank},
                          .offset = offset / size_of(view.dtype),
                          .storage = std::ssize(starts_) - 1};
  }

  const bool reference = task == "reference";
  for (int64_t i = 0; i < std::ssize(call.outputs); ++i) {
    const Role role = layer.outputs[i].role;
    if (reference && role == Role::kUndefined) continue;
    const bool padded = std::count(framework.padded.begin(), framework.padded.end(), i) > 0;
    request_.outputs.push_back(
        {{.type = type_of(call.outputs[i])}, role, framework.results[i], padded});
  }
  if (reference) request_.jitter = jitter_for(call);
}

void PreparedRequest::send_blocks(Channel& channel, Memory& memory) const {
  std::vector<std::byte> piece;
  for (size_t i = 0; i < starts_.size(); ++i) {
    const int64_t bytes = request_.blocks[i].bytes;
    for (int64_t at = 0; at < bytes; at += std::ssize(piece)) {
      piece.resize(static_cast<size_t>(std::min(4 * kChunkBytes, bytes - at)));
      memory.download(piece, starts_[i] + at);
      channel.write_all(reinterpret_cast<const char*>(piece.data()), piece.size());
    }
  }
}

Launch torch_launch(const std::string& call, const std::vector<std::string>& kernel_symbols) {
  Launch launch{.library = "PyTorch", .algorithm = call};
  for (const std::string& symbol : kernel_symbols)
    add_kernel_names(launch.kernels, {readable_kernel_name(symbol)});
  return launch;
}

std::vector<ArrayPtr> receive_results(Channel& channel, const Event& answer) {
  std::vector<ArrayPtr> arrays;
  for (const TensorType& type : answer.results) {
    std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
    receive_bytes(channel, bytes);
    arrays.push_back(array_from_bytes(type, std::move(bytes)));
  }
  return arrays;
}

Finding judge_by_answer(Channel& channel, Device& device, const Call& call) {
  const Event answer = receive_event(channel);
  if (answer.refusal.empty())
    return judge_by_framework(device, call, receive_results(channel, answer));
  return {.note = text("there is no referee for {}, and PyTorch gives no float64 result ({})",
                       call.layer->call, anonymous(answer.refusal))};
}

}  // namespace firstdiff::pytorch
