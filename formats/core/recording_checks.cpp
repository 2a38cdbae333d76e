#include "formats/core/recording_checks.h"

#include "base/error.h"

namespace firstdiff {
namespace {

bool lies_below(int64_t index, int64_t count) { return index >= 0 && index < count; }

// validate(Graph) reaches a storage only through its tensors, and leaves devices to the back ends.
void validate_storages(const Graph& graph, int64_t first) {
  for (int64_t id = first; id < std::ssize(graph.storages); ++id) {
    const Storage& storage = graph.storage(id);
    if (!lies_below(storage.bytes, int64_t{1} << 60) ||
        !lies_below(storage.misalignment, kAlignment) ||
        !lies_below(storage.device, std::ssize(graph.storages))) {
      fail("storage {} has {} bytes at address {} modulo {} on device {}, which cannot be", id,
           storage.bytes, storage.misalignment, kAlignment, storage.device);
    }
  }
}

void validate_tensor_record(const Tensor& tensor, const TensorRecord& record) {
  const int64_t chunks = chunk_count(byte_count(tensor.type));
  if (std::ssize(record.digests) != chunks) {
    fail("tensor '{}' has {} but {}", tensor.name, count_text(chunks, "chunk"),
         count_text(std::ssize(record.digests), "digest"));
  }
  if (record.dataset.empty() != (record.stored == Stored::kNothing)) {
    fail("tensor '{}' {}", tensor.name,
         record.dataset.empty() ? "is stored, but has no dataset"
                                : "is not stored, but has a dataset");
  }
  if (record.stored == Stored::kSample && element_count(tensor.type.shape) <= kSampleSize) {
    fail("tensor '{}' ({}) is too small to be stored as a sample", tensor.name,
         type_text(tensor.type));
  }
}

void validate_source_record(const Recording& recording, const Source& source) {
  const std::string& name = recording.graph.tensor(source.tensor).name;
  const auto& record = recording.tensors[source.tensor];
  if (!record) fail("source '{}' has no record", name);
  if (!source.recipe && !source.left_out && record->stored != Stored::kAll) {
    fail("source '{}' has neither a recipe nor all its values", name);
  }
}

void validate_place(const Graph& graph, const Layer& layer, const Place& place) {
  if (!lies_below(place.output, std::ssize(layer.outputs))) {
    fail("the finding of layer '{}' names output {} of {}", layer.name, place.output,
         layer.outputs.size());
  }
  const Tensor& tensor = graph.tensor(layer.outputs[place.output].tensor);
  if (!lies_below(place.position, element_count(tensor.type.shape))) {
    fail("the finding of layer '{}' names element {} of '{}' ({})", layer.name, place.position,
         tensor.name, type_text(tensor.type));
  }
}

TensorId excerpt_tensor(const Layer& layer, int64_t operand) {
  const int64_t inputs = layer.framework ? layer.framework->own_inputs : std::ssize(layer.inputs);
  if (!lies_below(operand, inputs + std::ssize(layer.outputs))) return kNoTensor;
  return operand < inputs ? layer.inputs[operand] : layer.outputs[operand - inputs].tensor;
}

void validate_excerpt(const Graph& graph, const Layer& layer, const OperandExcerpt& excerpt) {
  const TensorId id = excerpt_tensor(layer, excerpt.operand);
  if (id == kNoTensor) {
    fail("the evidence of layer '{}' names operand {}, which is absent", layer.name,
         excerpt.operand);
  }
  if (excerpt.offsets.size() != excerpt.bits.size()) {
    fail("the evidence of layer '{}' has {} but {}", layer.name,
         count_text(std::ssize(excerpt.offsets), "offset"),
         count_text(std::ssize(excerpt.bits), "value"));
  }
  const Tensor& tensor = graph.tensor(id);
  const int64_t end = extent(tensor.type.shape, tensor.strides);
  for (const int64_t offset : excerpt.offsets) {
    if (!lies_below(offset, end)) {
      fail("the evidence of layer '{}' names offset {} of '{}', which spans {}", layer.name, offset,
           tensor.name, count_text(end, "element"));
    }
  }
}

void validate_finding(const Graph& graph, const Layer& layer, const Finding& finding) {
  if (finding.failing < 0 || finding.failing > finding.elements) {
    fail("the finding of layer '{}' has {} failing elements of {}", layer.name, finding.failing,
         finding.elements);
  }
  for (const JudgedElement& element : finding.first_failures) {
    validate_place(graph, layer, element.place);
  }
  if (finding.worst) validate_place(graph, layer, finding.worst->place);
  if (finding.first_nonfinite) validate_place(graph, layer, *finding.first_nonfinite);
  for (const OperandExcerpt& excerpt : finding.evidence) validate_excerpt(graph, layer, excerpt);
}

void validate_nonfinite(const Graph& graph, const Layer& layer, const NewNonfinite& nonfinite) {
  if (nonfinite.place) validate_place(graph, layer, *nonfinite.place);
  for (const OperandValue& operand : nonfinite.operands) {
    if (!lies_below(operand.input, std::ssize(layer.inputs)) ||
        layer.inputs[operand.input] == kNoTensor) {
      fail("the NaN of layer '{}' names input {}, which is absent", layer.name, operand.input);
    }
  }
}

void validate_layer_record(const Recording& recording, const Layer& layer,
                           const LayerRecord& record) {
  if (!record.input_digests.empty() && record.input_digests.size() != layer.inputs.size()) {
    fail("layer '{}' has {} but {}", layer.name, count_text(std::ssize(layer.inputs), "input"),
         count_text(std::ssize(record.input_digests), "input digest"));
  }
  for (const Output& output : layer.outputs) {
    if (record.status == LayerStatus::kRan && output.role != Role::kUndefined &&
        !recording.tensors[output.tensor]) {
      fail("layer '{}' ran, but its output '{}' has no record", layer.name,
           recording.graph.tensor(output.tensor).name);
    }
  }
  validate_finding(recording.graph, layer, record.finding);
  if (record.nonfinite) validate_nonfinite(recording.graph, layer, *record.nonfinite);
}

void validate_result(const Graph& graph, const ProgramResult& result) {
  if (!lies_below(result.tensor, std::ssize(graph.tensors)))
    fail("a result names tensor {}, which is absent", result.tensor);
  if (!lies_below(result.layers_before, std::ssize(graph.layers) + 1)) {
    fail("result '{}' comes after {} of {}", graph.tensor(result.tensor).name, result.layers_before,
         count_text(std::ssize(graph.layers), "layer"));
  }
}

void validate_records(const Recording& recording, const ItemCounts& known) {
  const Graph& graph = recording.graph;
  validate_storages(graph, known.storages);
  if (recording.tensors.size() != graph.tensors.size() ||
      recording.layers.size() != graph.layers.size()) {
    fail("the graph has {} and {}, but there are records for {} and {}",
         count_text(std::ssize(graph.tensors), "tensor"),
         count_text(std::ssize(graph.layers), "layer"), recording.tensors.size(),
         recording.layers.size());
  }
  for (size_t id = known.tensors; id < graph.tensors.size(); ++id) {
    if (const auto& record = recording.tensors[id]) {
      validate_tensor_record(graph.tensors[id], *record);
    }
  }
  for (size_t i = known.sources; i < graph.sources.size(); ++i) {
    validate_source_record(recording, graph.sources[i]);
  }
  for (size_t i = known.layers; i < graph.layers.size(); ++i) {
    validate_layer_record(recording, graph.layers[i], recording.layers[i]);
  }
  for (const ProgramResult& result : std::span(recording.results).subspan(known.results))
    validate_result(graph, result);
}

}  // namespace

void validate(const Recording& recording) {
  validate(recording.graph);
  validate_records(recording, {});
}

void validate_additions(const Recording& recording, const ItemCounts& known) {
  const Graph& graph = recording.graph;
  for (const Tensor& tensor : std::span(graph.tensors).subspan(known.tensors))
    validate_view(graph, tensor);
  for (const Layer& layer : std::span(graph.layers).subspan(known.layers)) validate_operands(layer);
  validate_records(recording, known);
}

void truncate_recording(Recording& recording, const ItemCounts& kept) {
  Graph& graph = recording.graph;
  graph.storages.resize(kept.storages);
  graph.tensors.resize(kept.tensors);
  graph.sources.resize(kept.sources);
  graph.layers.resize(kept.layers);
  std::erase_if(graph.outputs, [&](TensorId id) { return id >= kept.tensors; });
  recording.tensors.resize(kept.tensors);
  recording.layers.resize(kept.layers);
  recording.results.resize(kept.results);
}

}  // namespace firstdiff
