#include "capture/cut/weights.h"

#include <fstream>

#include "capture/run/bundle_sources.h"
#include "capture/run/host_values.h"
#include "formats/arrays/array_files.h"
#include "formats/import/load/load_model.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/cpu/cpu_device.h"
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
  if (kind == ".onnx" || kind == ".json") {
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

/// Finds arrays by their digests. Each array is hashed once for each layout that a weight asks for.
class WeightFinder {
 public:
  explicit WeightFinder(const std::vector<std::filesystem::path>& files) {
    for (const std::filesystem::path& file : files) {
      for (ArrayPtr& array : arrays_in(file))
        by_count_.emplace(element_count(array->type().shape), std::move(array));
    }
  }

  /// A file may hold the weight itself, or the storage of which it is a transposed or partial view.
  ArrayPtr find(const Tensor& weight, const Storage& storage,
                const std::vector<uint64_t>& digests) {
    const int64_t count = element_count(weight.type.shape);
    const Shape plain = contiguous_strides(weight.type.shape);
    if (ArrayPtr found = find_view({weight.type, plain, 0, count}, digests)) return found;
    return find_view(
        {weight.type, weight.strides, weight.offset, storage.bytes / size_of(weight.type.dtype)},
        digests);
  }

 private:
  struct WeightLayout {
    TensorType type;
    Shape strides;
    int64_t offset = 0;
    int64_t count = 0;  ///< The elements of the whole array.
  };

  static ArrayPtr gathered(const ArrayPtr& array, const WeightLayout& layout) {
    return lazy_array(layout.type, [array, layout] {
      std::vector<std::byte> bytes = read_bytes(*converted(array, layout.type.dtype));
      const View view = make_view(bytes.data() + layout.offset * size_of(layout.type.dtype),
                                  layout.type, layout.strides);
      return array_from_bytes(layout.type, read_bytes(Packed(cpu_device(), view)));
    });
  }

  ArrayPtr find_view(const WeightLayout& layout, const std::vector<uint64_t>& digests) {
    const auto [known, is_new] = hashed_.try_emplace(
        {layout.type.dtype, layout.type.shape, layout.strides, layout.offset, layout.count});
    const auto [first, end] = by_count_.equal_range(layout.count);
    for (auto entry = first; is_new && entry != end; ++entry) {
      if (is_float(entry->second->type().dtype) == is_float(layout.type.dtype))
        known->second[digests_of(*in_layout(entry->second, layout))] = entry->second;
    }
    const auto found = known->second.find(digests);
    return found == known->second.end() ? nullptr : in_layout(found->second, layout);
  }

  /// Returns the file's own array where possible, because that can be read in pieces.
  static ArrayPtr in_layout(const ArrayPtr& array, const WeightLayout& layout) {
    const bool as_it_is = array->type().shape == layout.type.shape &&
                          is_contiguous(layout.type.shape, layout.strides);
    return as_it_is ? converted(array, layout.type.dtype) : gathered(array, layout);
  }

  std::multimap<int64_t, ArrayPtr> by_count_;
  std::map<std::tuple<DType, Shape, Shape, int64_t, int64_t>,
           std::map<std::vector<uint64_t>, ArrayPtr>>
      hashed_;
};

}  // namespace

std::set<TensorId> supply_weights(Bundle& bundle, const std::vector<std::filesystem::path>& files,
                                  bool stored_too) {
  WeightFinder finder(files);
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
