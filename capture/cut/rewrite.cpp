#include "capture/cut/rewrite.h"

#include <algorithm>
#include <set>

#include "base/parallel.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/host_values.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {
namespace {

struct OverBudget : std::exception {};

ArrayPtr sampled_values(const Array& values) {
  const int64_t size = size_of(values.type().dtype);
  const int64_t count = element_count(values.type().shape);
  std::vector<std::byte> sample(static_cast<size_t>(kSampleSize * size));
  for (int64_t i = 0; i < kSampleSize; ++i)
    values.read(sample_position(i, count) * size, std::span(sample).subspan(i * size, size));
  return array_from_bytes({values.type().dtype, {kSampleSize}}, std::move(sample));
}

class Rewriter {
 public:
  Rewriter(const Bundle& bundle, const Slice& slice, const RewriteOptions& options,
           const std::filesystem::path& path)
      : bundle_(bundle),
        old_(bundle.recording()),
        slice_(slice),
        options_(options),
        path_(path),
        writer_(path),
        pieces_(static_cast<size_t>(thread_count())),
        new_{old_.producer, old_.referee, old_.keep, old_.stack, slice.graph} {
    new_.tensors.resize(slice.graph.tensors.size());
    new_.rank = old_.rank;
    if (slice.graph.tensors == old_.graph.tensors && slice.layers.size() == old_.layers.size())
      new_.results = old_.results;
    new_.notes = options.notes;
    new_.notes.insert(new_.notes.end(), old_.notes.begin(), old_.notes.end());
    if (options.outputs != WholeOutputs::kAll) new_.keep = Keep::kDigest;
  }

  Recording run() {
    for (Source& source : new_.graph.sources) copy_source(source);
    for (size_t i = 0; i < slice_.layers.size(); ++i) {
      const Layer& layer = new_.graph.layers[i];
      LayerRecord& record = new_.layers.emplace_back(old_.layers[slice_.layers[i]]);
      for (size_t input = 0; input < record.input_digests.size(); ++input) {
        const auto seed = seeds_.find(layer.inputs[input]);
        if (seed != seeds_.end()) record.input_digests[input] = seed->second;
      }
      for (const Output& output : layer.outputs) copy_output(layer, output.tensor);
    }
    writer_.finish(new_);
    check_budget();
    return std::move(new_);
  }

 private:
  void check_budget() const {
    if (static_cast<int64_t>(file_size(path_)) > options_.most_bytes) throw OverBudget();
  }

  void copy_source(Source& source) {
    const TensorId origin = slice_.origins[source.tensor];
    std::optional<TensorRecord>& record = new_.tensors[source.tensor];
    if (!old_.tensors[origin]) {  // An undefined random seed is stored as zeros.
      const TensorType& type = new_.graph.tensor(source.tensor).type;
      record = {digests_of(*op_catalog().generate(type, source.recipe.value()))};
      seeds_[source.tensor] = combined_digest(type, record->digests);
      return;
    }
    source.left_out |= options_.left_out.contains(origin);
    record = source.recipe || source.left_out ? TensorRecord{old_.tensors[origin]->digests}
                                              : copy_whole(origin);
  }

  void copy_output(const Layer& layer, TensorId id) {
    const TensorId origin = slice_.origins[id];
    const std::optional<TensorRecord>& record = old_.tensors[origin];
    new_.tensors[id] = record;
    if (!record || record->stored == Stored::kNothing) return;
    const Tensor& tensor = new_.graph.tensor(id);
    // A replay cannot make a random layer's outputs again.
    const bool whole = options_.outputs == WholeOutputs::kAll || is_reused(layer) ||
                       element_count(tensor.type.shape) <= kSampleSize ||
                       (options_.outputs == WholeOutputs::kFinal && finals_.contains(id));
    if (record->stored == Stored::kAll && (whole || copies_.contains(record->dataset))) {
      new_.tensors[id] = copy_whole(origin);
      return;
    }
    const ArrayPtr sample = record->stored == Stored::kAll ? sampled_values(*bundle_.values(origin))
                                                           : bundle_.sample(origin);
    new_.tensors[id] = {record->digests, Stored::kSample,
                        writer_.write(tensor.name + " (sample)", *sample)};
    check_budget();
  }

  TensorRecord copy_whole(TensorId origin) {
    const TensorRecord& record = *old_.tensors[origin];
    const std::string& name = old_.graph.tensor(origin).name;
    if (!copies_.contains(record.dataset)) {
      const ArrayPtr values = bundle_.values(origin);
      const auto read = [&](int64_t offset, int64_t size, int slot) -> std::span<const std::byte> {
        check_budget();
        std::vector<std::byte>& piece = pieces_[slot];
        piece.resize(static_cast<size_t>(size));
        values->read(offset, piece);
        if (digest_of_chunk(piece) != record.digests.at(offset / kChunkBytes)) fail_damaged(name);
        return piece;
      };
      copies_[record.dataset] = writer_.write(name, values->type(), read);
    }
    return {record.digests, Stored::kAll, copies_[record.dataset]};
  }

  const Bundle& bundle_;
  const Recording& old_;
  const Slice& slice_;
  const RewriteOptions& options_;
  const std::filesystem::path& path_;
  BundleWriter writer_;
  std::vector<std::vector<std::byte>> pieces_;  ///< One per thread.
  Recording new_;
  std::set<TensorId> finals_{new_.graph.outputs.begin(), new_.graph.outputs.end()};
  std::map<std::string, std::string> copies_;  ///< Maps old datasets to their copies.
  std::map<TensorId, uint64_t> seeds_;         ///< The combined digests of the zeroed seeds.
};

}  // namespace

std::optional<Recording> rewrite(const Bundle& bundle, const Slice& slice,
                                 const RewriteOptions& options, const std::filesystem::path& path) {
  try {
    return Rewriter(bundle, slice, options, path).run();
  } catch (const OverBudget&) {
    return std::nullopt;
  }
}

std::string slice_note(const Graph& whole, const Slice& slice) {
  const int64_t others = std::ssize(slice.layers) - 1;
  return text("cut to layer {} of {}, '{}'{}", slice.layers.back() + 1, whole.layers.size(),
              slice.graph.layers.back().name,
              others == 0 ? ""
                          : text(", and {} that it needs, since the bundle lacks their outputs",
                                 count_text(others, "layer")));
}

}  // namespace firstdiff
