#include "capture/cut/weights.h"

#include <fstream>

#include "capture/cut/weight_finder.h"
#include "capture/run/bundle_sources.h"
#include "formats/arrays/array_files.h"
#include "formats/import/load/load_model.h"
#include "formats/import/onnx/stored_arrays.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

bool is_hdf5(const std::filesystem::path& file) {
  std::string head(4, ' ');
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return head == "\x89HDF";
}

std::vector<ArrayPtr> arrays_in(const std::filesystem::path& file) {
  const std::string kind = file.extension().string();
  std::vector<ArrayPtr> arrays;
  const auto take = [&](const auto& by_key) {
    for (const auto& entry : by_key) arrays.push_back(entry.second);
  };
  if (kind == ".npy") return {open_npy(file)};
  if (kind == ".onnx") return onnx_weights(file, op_catalog());
  if (kind == ".json") {
    take(load_model(file, {}, op_catalog()).values);
  } else if (kind == ".zip" || kind == ".h5" || is_hdf5(file)) {
    const Bundle bundle(file);
    for (const Source& source : bundle.recording().graph.sources) {
      if (ArrayPtr values = bundle.values(source.tensor)) arrays.push_back(std::move(values));
    }
  } else if (kind == ".pt" || kind == ".pth" || kind == ".bin" || kind == ".ckpt") {
    fail(
        "--weights {} looks like a pickle, which firstdiff does not open; save the state dict with "
        "safetensors.torch.save_file() or numpy.savez()",
        file.string());
  } else {
    take(open_arrays(file));
  }
  return arrays;
}

}  // namespace

std::set<TensorId> supply_weights(Bundle& bundle, const std::vector<std::filesystem::path>& files,
                                  bool stored_too) {
  WeightFinder finder;
  for (const std::filesystem::path& file : files) {
    for (ArrayPtr& array : arrays_in(file)) finder.add(std::move(array));
  }
  const Recording& recording = bundle.recording();
  std::set<TensorId> found;
  for (const Source& source : recording.graph.sources) {
    const bool stored = source.kind == SourceKind::kWeight && !source.recipe;
    if (!source.left_out && !(stored_too && stored)) continue;
    const Tensor& weight = recording.graph.tensor(source.tensor);
    ArrayPtr values = finder.find(weight, recording.graph.storage(weight.storage),
                                  recording.tensors[source.tensor]->digests);
    if (!values) continue;
    found.insert(source.tensor);
    if (source.left_out) bundle.supply(source.tensor, std::move(values));
  }
  return found;
}

void require_weights(const Bundle& bundle, bool files_given) {
  constexpr int64_t kNamed = 4;
  std::string names;
  int64_t missing = 0;
  for (const Source& source : bundle.recording().graph.sources) {
    if (!source.left_out || bundle.values(source.tensor)) continue;
    if (++missing <= kNamed) names += "\n  " + hashed_name(bundle.recording(), source.tensor);
  }
  if (missing == 0) return;
  fail("the bundle was packed without {}{}:{}{}", count_text(missing, "weight"),
       files_given ? " that no array of --weights matches; it may be another checkpoint"
                   : "; supply them with --weights FILE",
       names, missing > kNamed ? text("\n  and {} more", missing - kNamed) : "");
}

std::string hashed_name(const Recording& recording, TensorId tensor) {
  const Tensor& described = recording.graph.tensor(tensor);
  return text("'{}' ({}, hash {:016x})", printable(described.name), type_text(described.type),
              combined_digest(described.type, recording.tensors[tensor].value().digests));
}

}  // namespace firstdiff
