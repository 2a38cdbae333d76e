#include "capture/pytorch/requests.h"

#include <algorithm>
#include <numeric>

#include "formats/core/kernel_name.h"
#include "kernels/core/views.h"

namespace firstdiff::pytorch {

PreparedRequest::PreparedRequest(const std::string& task, const Call& call) {
  const Layer& layer = *call.layer;
  const FrameworkCall& framework = layer.framework.value();
  request_ = {task, layer.call, framework.arguments, layer.permissions};

  const std::span inputs = std::span(call.inputs).subspan(framework.own_inputs);
  gather_blocks(inputs);
  request_.random = framework.random;
  request_.has_tolerance = layer.permissions.tolerance.has_value();
  for (int64_t i = 0; i < std::ssize(call.outputs); ++i) {
    const Role role = layer.outputs[i].role;
    const bool padded = std::ranges::count(framework.padded, i) > 0;
    request_.outputs.push_back(
        {{.type = type_of(call.outputs[i])}, role, framework.results[i], padded});
  }
}

void PreparedRequest::gather_blocks(std::span<const View> inputs) {
  const auto start_of = [&](size_t i) { return static_cast<const std::byte*>(inputs[i].data); };
  std::vector<size_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, start_of);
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
}

Launch torch_launch(const std::string& call, const std::vector<std::string>& kernel_symbols) {
  Launch launch{.library = "PyTorch", .algorithm = call};
  for (const std::string& symbol : kernel_symbols)
    add_kernel_names(launch.kernels, {readable_kernel_name(symbol)});
  return launch;
}

void send_bytes(Channel& channel, Memory& memory, const std::byte* from, int64_t bytes) {
  if (memory.is_host()) {
    channel.write_all(reinterpret_cast<const char*>(from), static_cast<size_t>(bytes));
    return;
  }
  constexpr int64_t kPieceBytes = 16 * kChunkBytes;
  std::vector<std::byte> piece;
  for (int64_t at = 0; at < bytes; at += kPieceBytes) {
    piece.resize(static_cast<size_t>(std::min(kPieceBytes, bytes - at)));
    memory.download(piece, from + at);
    channel.write_all(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
}

}  // namespace firstdiff::pytorch
