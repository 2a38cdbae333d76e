#include "capture/pytorch/torch_backend.h"

#include <algorithm>

#include "base/anonymous.h"
#include "base/parallel.h"
#include "capture/pytorch/python_choice.h"
#include "capture/pytorch/python_process.h"
#include "capture/pytorch/region_cut.h"
#include "capture/pytorch/requests.h"
#include "capture/pytorch/shared_slots.h"
#include "capture/pytorch/torch_stack.h"
#include "kernels/core/device_copy.h"
#include "kernels/core/views.h"
#include "kernels/run/work.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff::pytorch {
namespace {

class TorchBackend final : public Backend, public RegionCutter {
 public:
  TorchBackend(std::unique_ptr<PythonProcess> python, std::unique_ptr<Backend> native, int64_t gpu,
               bool recorded_on_gpu, StackFiles stack, const std::vector<std::string>& imports)
      : python_(std::move(python)),
        native_(std::move(native)),
        slots_(python_->channel(), python_->slots_file(), native_->device()),
        stack_(std::move(stack)),
        on_gpu_(gpu >= 0),
        recorded_on_gpu_(recorded_on_gpu) {
    send_message(python_->channel(), Request{.gpu = gpu, .imports = imports});
    if (imports.empty()) return;
    try {
      const Event answer = receive_event(python_->channel());
      if (!answer.refusal.empty()) fail<StackUnavailable>("{}", answer.refusal);
    } catch (const Hangup&) {
      fail<StackUnavailable>("{} while it ran --import", python_->explain_end());
    }
  }

  Device& device() override { return native_->device(); }

  Launch run(const Call& call, const Tuning& tuning) override {
    const Layer& layer = *call.layer;
    if (!layer.framework || layer.framework->arguments.empty()) return native_->run(call, tuning);
    if (layer.op == kDeviceCopy && tuning.copies != CopyRoute::kDirect) {
      if (on_gpu_ && device().memory().is_host())
        fail<Unsupported>("a copy can take another way only in a build with CUDA");
      Launch launch = native_->run(call, tuning);
      launch.settings.emplace("substituted", "the native back end, for the way of a copy");
      return launch;
    }
    const bool concerned =
        is_convolution(layer.op) || (tuning.workspace_bytes && layer.op == "matmul");
    if (concerned && (!tuning.conv_algorithm.empty() || tuning.workspace_bytes))
      fail<Unsupported>("PyTorch chooses its own algorithm and workspace; try --native");
    if (names_api_for(tuning, layer.op))
      fail<Unsupported>("PyTorch chooses its own cuDNN API; try --native");
    try {
      return guarded([&] { return run_in_python(call); });
    } catch (const Unsupported&) {
      // On the same kind of device, a native substitute would hide a gap in PyTorch.
      if (on_gpu_ == recorded_on_gpu_ || !is_known_op(layer.op)) throw;
    }
    Launch launch = native_->run(call, tuning);
    launch.settings["substituted"] = text(
        "the native back end, where PyTorch cannot run the call on a {}", on_gpu_ ? "GPU" : "CPU");
    return launch;
  }

  std::optional<Finding> judge_opaque(const Call& call) override {
    if (!call.layer->framework) return std::nullopt;
    return guarded([&] {
      ask("reference", call);
      return judge_by_answer(python_->channel(), device(), call);
    });
  }

  std::optional<RegionCut> cut_region(const Call& call) override {
    return guarded([&] {
      ask("cut", call);
      return receive_region_cut(python_->channel(), *call.layer);
    });
  }

  void run_without_waits(int64_t /*layers*/, const std::function<void()>& /*work*/) override {
    fail("--no-sync needs --native: under PyTorch, each layer's operands pass through the host");
  }

  StackDescription describe() override {
    return guarded([&] {
      send_message(python_->channel(), Request{.task = "describe"});
      return described_stack(receive_event(python_->channel()), stack_);
    });
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> guarded(const Work& work) {
    try {
      return work();
    } catch (const Hangup&) {
      throw DeviceFault(python_->explain_end());
    }
  }

  void ask(const std::string& task, const Call& call) {
    PreparedRequest prepared(task, call);
    prepared.request().all_on_gpu = !recorded_on_gpu_;
    send_message(python_->channel(), prepared.request());
    if (task != "reference") slots_.send_blocks(prepared);
  }

  Launch run_in_python(const Call& call) {
    const Layer& layer = *call.layer;
    ask("run", call);
    const Event answer = receive_event(python_->channel());
    if (!answer.fault.empty()) throw DeviceFault(answer.fault);
    if (!answer.corrupt_transfer.empty()) throw CorruptTransfer(answer.corrupt_transfer);
    if (!answer.out_of_memory.empty()) throw OutOfMemory(answer.out_of_memory);
    if (!answer.refusal.empty())
      fail<Unsupported>("{} cannot be replayed: {}", layer.call, answer.refusal);
    take_results(call, answer.results);
    Launch launch = torch_launch(layer.call, answer.kernels);
    if (layer.op == kDeviceCopy && !on_gpu_)
      launch.settings["substituted"] = "a copy within the host's memory";
    return launch;
  }

  void take_results(const Call& call, const std::vector<TensorType>& types) {
    const Layer& layer = *call.layer;
    std::vector<View> views(types.size());
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (types.at(i) == type_of(call.outputs[i])) {
        views[i] = call.outputs[i];
      } else if (layer.outputs[i].role != Role::kUndefined) {
        slots_.receive_results(types, std::vector<View>(types.size()));
        fail<Unsupported>("{} gives {} here, and gave {} at capture", layer.call,
                          type_text(types[i]), type_text(type_of(call.outputs[i])));
      }
    }
    slots_.receive_results(types, views);
  }

  std::unique_ptr<PythonProcess> python_;
  std::unique_ptr<Backend> native_;
  SharedSlots slots_;
  StackFiles stack_;
  bool on_gpu_;
  bool recorded_on_gpu_;
};

std::unique_ptr<PythonProcess> find_python(const PythonChoice& choice, const StackFiles& stack,
                                           Notes& notes) {
  if (choice.native) {
    notes.emplace_back(kNativeNote);
    return nullptr;
  }
  if (choice.server >= 0) {
    if (auto fork = PythonProcess::forked(choice.server, choice.small, notes)) return fork;
  }
  const auto variables = swapping_variables(stack);
  if (!choice.python.empty()) return std::make_unique<PythonProcess>(choice.python, variables);
  std::unique_ptr<PythonProcess> process;
  start_default_python(
      [&](const std::string& python) {
        process = std::make_unique<PythonProcess>(python, variables);
      },
      notes);
  return process;
}

}  // namespace

bool calls_pytorch(const Backend& backend) {
  return dynamic_cast<const TorchBackend*>(&backend) != nullptr;
}

bool is_small_case(const Graph& graph) {
  constexpr double kWorkPerCore = 5e8;  // It takes about a quarter of a second.
  double work = 0;
  for (const Layer& layer : graph.layers) {
    // The native back end runs these layers, so it must be on the GPU.
    if (!layer.framework || layer.framework->arguments.empty() || layer.op == kDeviceCopy)
      return false;
    work += work_of(graph, layer);
  }
  return work < kWorkPerCore * thread_count();
}

std::unique_ptr<Backend> open_backend_for(const Graph& graph, const PythonChoice& choice,
                                          const std::string& device, const StackFiles& stack,
                                          const BackendOpener& open, Notes& notes) {
  if (!has_framework_calls(graph)) {
    if (!choice.imports.empty())
      fail("--import is for a bundle that was recorded from PyTorch, and this one was not");
    if (choice.python.empty()) return open(device, stack, notes);
    fail("--python is for a bundle that was recorded from PyTorch, and this one was not");
  }
  std::unique_ptr<PythonProcess> python = find_python(choice, stack, notes);
  if (!python) return open(device, stack, notes);
  const bool without_gpu = python->gpus() == 0 && device != "cpu";
  if (without_gpu && (device != "auto" || !stack.libraries.empty()))
    fail<StackUnavailable>("{} needs a GPU, but this PyTorch sees none",
                           device == "auto" ? "--stack" : "--device " + device);
  if (without_gpu) notes.emplace_back(NoteKind::kRanOnCpu, "this PyTorch sees no GPU");
  const bool on_gpu = python->gpus() > 0 && device != "cpu";
  if (on_gpu && gpu_ordinal(device) >= python->gpus())
    fail("there is no {}; this PyTorch sees {}", device, count_text(python->gpus(), "GPU"));
  const bool recorded_on_gpu = std::ranges::any_of(
      graph.layers, [](const Layer& layer) { return layer.framework && layer.framework->on_gpu; });
  // For a bundle from a CPU, the native back end may have to run a layer in PyTorch's place.
  const bool wants_gpu = on_gpu && !(choice.small && recorded_on_gpu);
  const std::string obstacle = wants_gpu ? obstacle_to_sharing(gpu_ordinal(device)) : "";
  if (!obstacle.empty())
    notes.push_back(text("the referee worked on the CPU, since {}", anonymous(obstacle)));
  const bool shares_gpu = wants_gpu && obstacle.empty();
  return std::make_unique<TorchBackend>(
      std::move(python), shares_gpu ? open(device, stack, notes) : open("cpu", {}, notes),
      on_gpu ? gpu_ordinal(device) : -1, recorded_on_gpu, stack, choice.imports);
}

}  // namespace firstdiff::pytorch
