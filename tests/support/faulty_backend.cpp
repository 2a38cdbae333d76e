#include "tests/support/faulty_backend.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "capture/run/transfer.h"
#include "kernels/core/views.h"

namespace firstdiff::testing {
namespace {

std::vector<double> values_of(Device& device, const View& view) {
  return read_values(Packed(device, view));
}

/// Writes change(value, position) for each element of `from` to `to`.
template <class Change>
void map_values(Device& device, const View& to, const View& from, const Change& change) {
  std::vector<double> values = values_of(device, from);
  for (int64_t position = 0; double& value : values) value = change(value, position++);
  Transfer(device).load(to, *array_from_values(type_of(to), values));
}

}  // namespace

StackDescription FaultyBackend::describe() {
  StackDescription stack = beneath_.describe();
  stack.libraries.insert(stack.libraries.end(), fault_.libraries.begin(), fault_.libraries.end());
  return stack;
}

Launch FaultyBackend::run_healthy(const Call& call, const Tuning& tuning) {
  if (call.layer->call != "test::halves") return beneath_.run(call, tuning);
  map_values(device(), call.outputs[0], call.inputs[0],
             [](double x, int64_t /*at*/) { return x / 2; });
  map_values(device(), call.outputs[1], call.inputs[0],
             [](double x, int64_t /*at*/) { return x > 0 ? 1 : 0; });
  device().generate({.a = static_cast<double>(getpid() + ++calls_)}, call.outputs[2]);
  return {.library = "test"};
}

Launch FaultyBackend::run_in_tf32(const Call& call, const Tuning& tuning) {
  Call narrowed = call;
  std::vector<Buffer> buffers;
  for (size_t i = 0; i < 2; ++i) {
    narrowed.inputs[i].data =
        buffers.emplace_back(device().memory().allocate(reach_of(call.inputs[i]))).get();
    map_values(device(), narrowed.inputs[i], call.inputs[i],
               [](double x, int64_t /*at*/) { return round_to(tf32_format(), x); });
  }
  return beneath_.run(narrowed, tuning);
}

void FaultyBackend::stop_if_asked() const {
  const std::string& symptom = fault_.symptom;
  if (symptom == "abort" || symptom == "race_abort") std::abort();
  if (symptom == "killed") static_cast<void>(std::raise(SIGKILL));
  if (symptom == "device_fault") fail<DeviceFault>("an illegal memory access was encountered");
  if (symptom == "out_of_memory") fail<OutOfMemory>("out of GPU memory: 9 GB wanted");
  if (symptom == "unsupported") fail<Unsupported>("the library does not support it");
  if (symptom == "hang") sleep(120);
}

std::function<bool(int64_t)> FaultyBackend::hit_positions(const Call& call) {
  const std::string& symptom = fault_.symptom;
  const int64_t number = fault_.number;
  const Operand y = operand_of(call.outputs[0]);
  const auto only = [](int64_t position) {
    return [position](int64_t at) { return at == position; };
  };
  if (symptom == "element" || symptom == "race") return only(number);
  if (symptom == "unstable") return only(calls_ % y.size);
  if (symptom == "sometimes") return only(calls_ == number ? 0 : -1);
  if (symptom == "last_bit") return only(number + calls_ - 1);
  if (symptom == "batch")
    return [first = number * y.span(1, y.rank)](int64_t at) { return at >= first; };
  if (symptom ==
      "odd_tiles") {  // Where the last axis is an odd number of tiles, and more than one.
    const int64_t length = y.shape[y.rank - 1];
    return only(length > number && length % (2 * number) == number ? 0 : -1);
  }
  if (symptom == "large_input") {  // For an op whose output is shaped like its input.
    return [x = values_of(device(), call.inputs[0]), number](int64_t at) {
      return x.at(at) > static_cast<double>(number);
    };
  }
  return [](int64_t /*at*/) { return true; };
}

void FaultyBackend::spoil(const Call& call) {
  const std::string& symptom = fault_.symptom;
  const int64_t number = fault_.number;
  const Operand y = operand_of(call.outputs[0]);
  const int64_t size = size_of(y.dtype);
  if (symptom == "overrun")
    return device().memory().fill(static_cast<std::byte*>(y.data) + reach_of(y), 0, size);
  if (symptom == "overwrite_input") return device().memory().fill(call.inputs.back().data, 0, size);

  const std::vector<double> bias =
      call.inputs.size() > 2 ? values_of(device(), call.inputs[2]) : std::vector<double>{};
  const bool to_bias = symptom == "half_nan" || symptom == "batch";
  const int64_t plane = to_bias ? y.span(2, y.rank) : 1;
  const auto spoilt = [&](double value, int64_t at) {
    if (at % 97 == number && symptom == "half_nan") return kNaN;
    if (to_bias) return bias.at(at / plane % y.shape[1]);
    if (symptom == "last_bit") return decode(y.dtype, encode(y.dtype, value) + 1);
    return symptom == "negate" ? -value : value + 1 + magnitude(value);
  };
  if (symptom == "element" && number >= 0 && number < y.size) {  // Of a tensor of any size.
    const View one =
        contiguous_view(static_cast<std::byte*>(y.data) + y.at(number) * size, {y.dtype, {1}});
    return map_values(device(), one, one,
                      [&](double value, int64_t) { return spoilt(value, number); });
  }
  const auto hits = hit_positions(call);
  map_values(device(), y, y,
             [&](double value, int64_t at) { return hits(at) ? spoilt(value, at) : value; });
}

void FaultyBackend::run_without_waits(int64_t layers, const std::function<void()>& work) {
  queued_ = 0;
  beneath_.run_without_waits(layers, work);
  queued_ = -1;
}

Launch FaultyBackend::run(const Call& call, const Tuning& tuning) {
  const bool follows_another = queued_ >= 0 && queued_++ > 0;
  seen_.insert(call.layer->name);
  const bool provoked = std::all_of(fault_.after.begin(), fault_.after.end(),
                                    [&](const std::string& name) { return seen_.contains(name); });
  if (call.layer->name != fault_.layer || !provoked ||
      (fault_.symptom.starts_with("race") && !follows_another))
    return run_healthy(call, tuning);
  stop_if_asked();
  if (fault_.symptom == "unwritten") return {.library = "test", .method = Method::kDirect};
  if (fault_.symptom == "tf32") return run_in_tf32(call, tuning);
  const int64_t calls = calls_;
  Launch launch = run_healthy(call, tuning);
  calls_ = calls + 1;
  launch.settings["workspace_bytes"] = "1024";
  const bool cured = (fault_.symptom == "with_workspace" && tuning.workspace_bytes == 0) ||
                     (fault_.symptom == "with_tf32" && !call.layer->permissions.tf32) ||
                     (fault_.symptom == "when_contiguous" && !is_contiguous(call.outputs[0]));
  if (!cured) spoil(call);
  return launch;
}

}  // namespace firstdiff::testing
