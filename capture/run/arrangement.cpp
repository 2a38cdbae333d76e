#include "capture/run/arrangement.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/core/custom_kernel.h"
#include "kernels/core/views.h"
#include "kernels/run/packed.h"

namespace firstdiff {
namespace {

/// Channels-last means something only for images and volumes; the rest become contiguous.
Dims arranged_strides(const View& view, Arrangement arrangement) {
  Shape shape = shape_of(view);
  if (arrangement != Arrangement::kChannelsLast || view.rank < 4 || view.rank > 5) {
    return dims_of(contiguous_strides(shape));
  }
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Shape strides = contiguous_strides(shape);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return dims_of(strides);
}

bool must_move(const View& view, Arrangement arrangement) {
  if (arrangement == Arrangement::kRecorded || !view.present()) return false;
  const Dims strides = arranged_strides(view, arrangement);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return true;
  }
  return reinterpret_cast<uintptr_t>(view.data) % kAlignment != 0;
}

}  // namespace

bool rearranges(const Call& call, Arrangement arrangement) {
  const auto moves = [&](const View& view) { return must_move(view, arrangement); };
  return std::ranges::any_of(call.inputs, moves) || std::ranges::any_of(call.outputs, moves);
}

Launch run_arranged(Backend& backend, const Call& call, const Tuning& tuning) {
  if (!rearranges(call, tuning.arrangement)) return backend.run(call, tuning);
  if (is_triton_launch(*call.layer))
    fail<Unsupported>("a Triton kernel runs only in the layout that its arguments describe");
  Device& device = backend.device();
  std::vector<Buffer> buffers;
  Call moved = call;
  for (auto* views : {&moved.inputs, &moved.outputs}) {
    for (View& view : *views) {
      if (!must_move(view, tuning.arrangement)) continue;
      const View original = view;
      view.data = buffers.emplace_back(device.memory().allocate(byte_count(type_of(view)))).get();
      view.strides = arranged_strides(view, tuning.arrangement);
      if (views == &moved.inputs) {
        device.assign(view, original);
      } else {
        mark_unwritten(device, view);
      }
    }
  }
  Launch launch = backend.run(moved, tuning);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (moved.outputs[i].data != call.outputs[i].data)
      device.assign(call.outputs[i], moved.outputs[i]);
  }
  std::string& substituted = launch.settings["substituted"];
  substituted += text("{}{} copies of the operands", substituted.empty() ? "" : ", ",
                      name_of(tuning.arrangement));
  return launch;
}

}  // namespace firstdiff
