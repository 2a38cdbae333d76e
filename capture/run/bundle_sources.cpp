#include "capture/run/bundle_sources.h"

#include <algorithm>

#include "base/suggest.h"
#include "capture/run/layer_run.h"
#include "capture/run/shareable.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// Rebuilds the view's storage up to the first layer that reads the view. No other storage is read,
/// since that takes long and the bundle may lack its values.
ArrayPtr rebuild_view(const Bundle& bundle, TensorId id) {
  const Graph& graph = bundle.recording().graph;
  Transfer transfer(cpu_device());
  const auto shares_storage = [&](TensorId other) {
    return graph.tensor(other).storage == graph.tensor(id).storage;
  };
  GraphMemory memory(graph, cpu_device(), [&](const Source& source, const View& to) {
    if (shares_storage(source.tensor)) bundle_sources(bundle, transfer)(source, to);
  });
  Progress quiet;
  for (int64_t index = 0; index < std::ssize(graph.layers); ++index) {
    const bool reads = std::ranges::count(graph.layers[index].inputs, id) > 0;
    if (!reads &&
        std::ranges::none_of(graph.layers[index].outputs, shares_storage, &Output::tensor)) {
      memory.pass_over(index);
      continue;
    }
    LayerRun layer(memory, index, quiet);
    if (reads) {
      if (!memory.known(id) || memory.is_undefined(id)) break;
      return array_from_bytes(graph.tensor(id).type,
                              read_bytes(Packed(cpu_device(), memory.view(id))));
    }
    const std::vector<ArrayPtr> outputs = stored_outputs(bundle, layer.layer());
    if (outputs.empty()) {
      layer.skip(LayerStatus::kSkipped, "");
    } else {
      layer.load(transfer, outputs, {});
    }
  }
  return nullptr;
}

}  // namespace

Bundle open_bundle(const std::filesystem::path& path) {
  Bundle bundle(path);
  make_shareable(bundle.recording());
  try {
    check_layers(bundle.recording().graph);
  } catch (const Error& error) {
    fail("{} has a graph that makes no sense: {}", path.string(), error.what());
  }
  return bundle;
}

void fail_damaged(const std::string& tensor) {
  fail("the bundle is damaged: the values of '{}' do not have their recorded digests", tensor);
}

ArrayPtr source_values(const Bundle& bundle, TensorId tensor) {
  if (ArrayPtr values = bundle.values(tensor)) return values;
  fail("the bundle was packed without '{}'; supply it with --weights FILE",
       bundle.recording().graph.tensor(tensor).name);
}

GraphMemory::SourceLoader bundle_sources(const Bundle& bundle, Transfer& transfer) {
  return [&](const Source& source, const View& to) {
    const Tensor& tensor = bundle.recording().graph.tensor(source.tensor);
    const std::vector<uint64_t> digests =
        source.recipe ? transfer.load(to, *source.recipe, tensor.type.dtype)
                      : transfer.load(to, *source_values(bundle, source.tensor));
    if (digests == bundle.recording().tensors[source.tensor]->digests) return;
    if (source.recipe) {
      fail<DeviceFault>(
          "'{}' was generated here with other bits than at capture, so one of the two "
          "machines may be faulty",
          tensor.name);
    }
    fail_damaged(tensor.name);
  };
}

std::vector<ArrayPtr> stored_outputs(const Bundle& bundle, const Layer& layer) {
  std::vector<ArrayPtr> outputs;
  for (const Output& output : layer.outputs) {
    const bool wanted = output.role != Role::kUndefined;
    outputs.push_back(wanted ? bundle.values(output.tensor) : nullptr);
    if (wanted && !outputs.back()) return {};
  }
  return outputs;
}

ArrayPtr extract_tensor(const Bundle& bundle, const std::string& name) {
  const Recording& recording = bundle.recording();
  const Graph& graph = recording.graph;
  std::optional<TensorId> id = graph.find(name);
  std::vector<std::string> names;
  for (const Tensor& tensor : graph.tensors) names.push_back(tensor.name);
  for (const Layer& layer : graph.layers) {
    if (!id && layer.name == name) id = layer.outputs.front().tensor;
  }
  if (!id) fail("the bundle has no tensor called '{}'; {}", name, suggest(name, names));
  if (ArrayPtr values = bundle.values(*id)) return values;

  const TensorType& type = graph.tensor(*id).type;
  for (const Source& source : graph.sources) {
    if (source.tensor != *id) continue;
    std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
    Transfer transfer(cpu_device());
    bundle_sources(bundle, transfer)(source, contiguous_view(bytes.data(), type));
    return array_from_bytes(type, std::move(bytes));
  }
  if (ArrayPtr values = recording.tensors[*id] ? nullptr : rebuild_view(bundle, *id)) return values;
  fail("the bundle does not hold the values of '{}'{}", name,
       recording.keep == Keep::kDigest ? ": it is a digest bundle; capture with --keep full" : "");
}

}  // namespace firstdiff
