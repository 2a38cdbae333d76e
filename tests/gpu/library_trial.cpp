#include "tests/gpu/library_trial.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/enum_names.h"
#include "kernels/core/views.h"
#include "kernels/reference/difference.h"
#include "kernels/run/evaluate.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff::testing {
namespace {

constexpr int64_t kTrialGuardBytes = 1024;

Shape strides_for(const Shape& shape, Lie lie) {
  std::vector<size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (lie == Lie::kReversed) std::reverse(fastest_first.begin(), fastest_first.end());
  if (lie == Lie::kChannelsLast && shape.size() > 2) {
    std::rotate(fastest_first.begin(), fastest_first.end() - 2, fastest_first.end() - 1);
  }
  Shape strides(shape.size());
  int64_t stride = lie == Lie::kEverySecond ? 2 : 1;
  for (const size_t axis : fastest_first) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
    if (lie == Lie::kPaddedRows && axis == fastest_first.front()) stride += 3;
  }
  if (lie == Lie::kRepeated) strides.at(0) = 0;
  return strides;
}

/// A view with marked memory before and after it.
struct GuardedTensor {
  GuardedTensor(Memory& memory, const TensorType& type, Lie lie)
      : view(make_view(nullptr, type, strides_for(type.shape, lie))),
        bytes(reach_of(view) + 2 * kTrialGuardBytes),
        buffer(memory.allocate(bytes)) {
    memory.fill(buffer.get(), kMarkerByte, bytes);
    view.data =
        buffer.get() + kTrialGuardBytes + (lie == Lie::kMisaligned ? size_of(type.dtype) : 0);
  }

  View view;
  int64_t bytes;
  Buffer buffer;
};

/// Marks the view again, and counts the bytes of the buffer that are still not the marker.
int64_t stray_bytes(Device& device, const GuardedTensor& tensor) {
  View marker = tensor.view;
  marker.data = tensor.buffer.get();
  marker.strides = {};
  device.assign(tensor.view, marker);
  const View all = contiguous_view(tensor.buffer.get(), {DType::kUInt8, {tensor.bytes}});
  const View first = make_view(tensor.buffer.get(), type_of(all), {0});
  return static_cast<int64_t>(device.difference(all, first).differing);
}

std::string trial_text(const Trial& trial, const Launch& launch) {
  std::string words = text("{} {}", trial.op, name_of(trial.dtype));
  for (const TrialOperand& input : trial.inputs) {
    words += text(" {}:{}", shape_text(input.shape), name_of(input.lie));
  }
  words += text(" -> {} by {} {}", name_of(trial.output), launch.library, launch.algorithm);
  for (const auto& [name, value] : launch.settings) words += text(" {}={}", name, value);
  return words;
}

/// These tests look for misplaced elements; the referee's table of cases judges the rounding.
double allowed_error(const Trial& trial, const TrialResult& result) {
  const bool is_exact = trial.op.starts_with("conv") || trial.op.ends_with("max_pool") ||
                        trial.op == "matmul" || trial.op == "gemm";
  if (is_exact && result.launch.method == Method::kDirect) return 0;
  // No value exceeds 8 times the root mean square; a 16-bit one may be one step off.
  const std::array relative{1e-13, 1e-5, 0x1p-10, 0x1p-7};
  return 8 * result.scale * relative.at(static_cast<size_t>(trial.dtype));
}

}  // namespace

std::string TrialResult::substituted() const {
  const auto found = launch.settings.find("substituted");
  return found != launch.settings.end() ? found->second : "";
}

void LibraryTest::SetUp() {
  if (const GpuProbe probe = probe_gpus(); probe.count == 0) GTEST_SKIP() << probe.reason;
}

Backend& LibraryTest::backend() {
  // Never destroyed, since the libraries' exit handlers could run first.
  static Backend* const shared = make_cuda_backend(0, {}).release();
  return *shared;
}

TrialResult LibraryTest::run(const Trial& trial) {
  return run(trial, backend().device(),
             [](const Call& call, const Tuning& tuning) { return backend().run(call, tuning); });
}

TrialResult LibraryTest::run(const Trial& trial, Device& device, const Runner& runner) {
  const Layer layer{.name = "trial",
                    .op = trial.op,
                    .attributes = trial.attributes,
                    .permissions = trial.permissions};
  Memory& memory = device.memory();
  Call call{&layer};
  std::vector<GuardedTensor> inputs;
  for (const TrialOperand& input : trial.inputs) {
    const TensorType type{input.dtype.value_or(trial.dtype), input.shape};
    call.inputs.push_back(inputs.emplace_back(memory, type, input.lie).view);
    View distinct = call.inputs.back();
    if (input.lie == Lie::kRepeated) distinct.shape[0] = std::min<int64_t>(distinct.shape[0], 1);
    Recipe recipe = input.recipe;
    recipe.seed = inputs.size();
    device.generate(recipe, distinct);
  }

  Call reference = call;
  std::vector<GuardedTensor> expected;
  std::vector<GuardedTensor> outputs;
  for (const OutputType& output : plan_of(call).outputs) {
    const Lie lie = trial.output == Lie::kRepeated ? Lie::kRows : trial.output;
    reference.outputs.push_back(expected.emplace_back(memory, output.type, Lie::kRows).view);
    call.outputs.push_back(outputs.emplace_back(memory, output.type, lie).view);
  }
  if (trial.overwrites) call.outputs[0] = call.inputs.at(*trial.overwrites);
  evaluate(device, reference);

  TrialResult result{runner(call, trial.tuning)};
  const Difference difference = device.difference(reference.outputs[0], call.outputs[0]);
  result.error = difference.first_nonfinite != 0 ? kInfinity : ranked_size(difference.largest);
  result.scale = std::sqrt(difference.squared_a /
                           static_cast<double>(std::max<int64_t>(call.outputs[0].count(), 1)));
  result.wrong = static_cast<int64_t>(difference.differing);
  if (result.wrong > 0) result.first_wrong = ranked_position(difference.first);
  result.stray = stray_bytes(device, trial.overwrites ? inputs[*trial.overwrites] : outputs[0]);
  return result;
}

void LibraryTest::expect_right(const Trial& trial, const TrialResult& result) {
  if (result.error > allowed_error(trial, result) || result.stray > 0) {
    ADD_FAILURE() << text("{}: error {} at scale {}, {} stray bytes",
                          trial_text(trial, result.launch), result.error, result.scale,
                          result.stray);
  }
}

TrialResult LibraryTest::expect_right(const Trial& trial) {
  try {
    TrialResult result = run(trial);
    expect_right(trial, result);
    return result;
  } catch (const Unsupported& error) {
    ADD_FAILURE() << trial_text(trial, {}) << ": " << error.what();
    return {};
  } catch (const DeviceFault& error) {
    fail<DeviceFault>("{}: {}", trial_text(trial, {}), error.what());
  }
}

}  // namespace firstdiff::testing
