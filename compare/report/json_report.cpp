// These keys are a contract: add to them, but never rename or remove one.

#include <span>
#include <sstream>

#include "base/enum_names.h"
#include "compare/report/json_stream.h"
#include "compare/report/notes.h"
#include "compare/report/render.h"
#include "compare/report/words.h"
#include "compare/result/fingerprint.h"
#include "compare/result/first_nan.h"
#include "compare/result/verdict.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

Object stack_json(const StackDescription& stack) {
  return {{"backend", word_or_null(stack.backend)},  {"device", word_or_null(stack.device)},
          {"driver", word_or_null(stack.driver)},    {"libraries", libraries_json(stack)},
          {"properties", stack.properties},          {"environment", stack.environment},
          {"warnings", sentences_of(stack.warnings)}};
}

Object tensor_json(const std::string& name, const TensorType& type) {
  return {{"tensor", name}, {"dtype", name_of(type.dtype)}, {"shape", type.shape}};
}

Object place_json(const std::vector<NamedType>& outputs, int64_t output,
                  std::optional<int64_t> position) {
  const NamedType& tensor = outputs.at(output);
  return {{"tensor", tensor.name},
          {"index", position ? Object(coordinate(*position, tensor.type.shape)) : Object()}};
}

Object judged_json(const std::vector<NamedType>& outputs, const JudgedElement& element) {
  Object object = place_json(outputs, element.place.output, element.place.position);
  object.update({{"value", number_json(element.value)},
                 {"reference", number_json(element.reference)},
                 {"allowed", number_json(element.allowed)}});
  return object;
}

Object side_json(const std::vector<NamedType>& outputs, const LayerRecord& record) {
  const Finding& finding = record.finding;
  Object failures = Object::array();
  for (const JudgedElement& element : finding.first_failures)
    failures.push_back(judged_json(outputs, element));
  const std::optional<Place>& nonfinite = finding.first_nonfinite;
  return {{"status", name_of(record.status)},
          {"verdict", name_of(finding.verdict)},
          {"library", word_or_null(record.launch.library)},
          {"algorithm", word_or_null(record.launch.algorithm)},
          {"settings", record.launch.settings},
          {"kernels", record.launch.kernels},
          {"precision", word_or_null(finding.precision)},
          {"noise_ratio", number_json(finding.noise_ratio)},
          {"elements", finding.elements},
          {"failing", finding.failing},
          {"first_failures", failures},
          {"worst", finding.worst ? judged_json(outputs, *finding.worst) : Object()},
          {"first_nonfinite",
           nonfinite ? place_json(outputs, nonfinite->output, nonfinite->position) : Object()},
          {"diagnosis", finding.diagnosis},
          {"remedies", finding.remedies},
          {"note", word_or_null(finding.note)}};
}

Object difference_json(const std::optional<TensorDifference>& difference) {
  if (!difference) return nullptr;
  return {{"differing", difference->differing},
          {"max_error", number_json(difference->largest)},
          {"relative_error", number_json(difference->relative)},
          {"nonfinite_in_capture_only", difference->nonfinite_in_capture},
          {"nonfinite_in_replay_only", difference->nonfinite_in_replay},
          {"sampled", difference->sampled}};
}

Object side_name(const std::optional<Side>& side) {
  return side ? Object(name_of(*side)) : Object();
}

Object number_or_null(const std::optional<int64_t>& number) {
  return number ? Object(*number) : Object();
}

template <class AnyLayer>
Object origin_json(const AnyLayer& layer) {
  const Origin origin = layer.origin.value_or(Origin{});
  return {{"step", number_or_null(origin.step)},
          {"source", word_or_null(origin.source)},
          {"module", layer.origin ? Object(origin.module.str()) : Object()},
          {"node", word_or_null(origin.node)}};
}

Object layer_json(const LayerReport& layer) {
  Object outputs = Object::array();
  for (const NamedType& output : layer.outputs)
    outputs.push_back(tensor_json(output.name, output.type));
  Object object{
      {"layer", layer.name},
      {"op", layer.op},
      {"verdict", name_of(layer.verdict)},
      {"judged", layer.judged},
      {"same_inputs", layer.same_inputs},
      {"side", side_name(layer.side)},
      {"only_in", side_name(layer.only_in)},
      {"note", word_or_null(layer.note)},
      {"outputs", outputs},
      {"difference", difference_json(layer.difference)},
      {"capture",
       layer.only_in == Side::kReplay ? Object() : side_json(layer.outputs, layer.capture)},
      {"replay", layer.replay && layer.only_in != Side::kCapture
                     ? side_json(layer.outputs, *layer.replay)
                     : Object()}};
  object.update(origin_json(layer));
  return object;
}

Object element_json(const LayerReport& layer, const ElementReport& element) {
  Object object{{"layer", layer.name}, {"op", layer.op}};
  object.update(place_json(layer.outputs, element.output, element.position));
  object.update(
      {{"capture", number_json(element.capture)}, {"replay", number_json(element.replay)}});
  object.update(origin_json(layer));
  return object;
}

Object divergence_json(const Report& report) {
  const LayerReport* layer = first_divergence(report);
  if (layer == nullptr) return nullptr;
  const ElementReport element = layer->divergence.value_or(ElementReport{});
  Object object = element_json(*layer, element);
  object.update({{"reference", number_json(element.reference)},
                 {"allowed", number_json(element.allowed)},
                 {"verdict", name_of(layer->verdict)},
                 {"side", side_name(layer->side)},
                 {"cause", name_of(Cause::kKernel)},
                 {"reasons", Object::array()},
                 {"rank", number_or_null(report.rank)}});
  if (const std::optional<ProgramDifference>& difference = layer->program_difference) {
    object.update({{"cause", name_of(difference->cause)},
                   {"module", difference->module},
                   {"reasons", difference->reasons}});
  }
  return object;
}

Object decision_json(const Report& report) {
  if (!report.decision) return nullptr;
  const ChangedDecision& decision = *report.decision;
  const LayerReport& layer = report.layers.at(decision.layer);
  Object object = element_json(layer, {decision.output, decision.position});
  if (decision.position)
    object.update(
        {{"capture", to_integer(decision.capture)}, {"replay", to_integer(decision.replay)}});
  object.update({{"kind", name_of(decision.kind)},
                 {"margin", number_json(decision.margin)},
                 {"margin_in_replay", number_json(decision.margin_in_replay)},
                 {"within_rounding", decision.within_rounding}});
  return object;
}

void write_alignment(JsonStream& json, const Report& report) {
  json.members({{"differs_in_padding",
                 report.differs_in_padding ? Object(*report.differs_in_padding) : Object()}});
  json.list("changed_sources", report.changed_sources.size(), [&](size_t i) {
    const auto& [cause, name, how] = report.changed_sources[i];
    return Object{{"tensor", name}, {"cause", name_of(cause)}, {"note", how}};
  });
  std::vector<const LayerReport*> unpaired;
  for (const LayerReport& layer : report.layers) {
    if (layer.only_in) unpaired.push_back(&layer);
  }
  json.list("unpaired", unpaired.size(), [&](size_t i) {
    const LayerReport& layer = *unpaired[i];
    Object object{{"layer", layer.name}, {"op", layer.op}, {"side", side_name(layer.only_in)}};
    object.update(origin_json(layer));
    return object;
  });
}

Object first_nan_json(const Report& report) {
  const std::optional<FirstNan> nan = first_nan(report);
  if (!nan) return nullptr;
  const LayerReport& layer = *nan->layer;
  const std::optional<Place>& place = nan->found->place;
  Object object{{"layer", layer.name}, {"op", layer.op}};
  object.update(place ? place_json(layer.outputs, place->output, place->position)
                      : Object{{"tensor", nullptr}, {"index", nullptr}});
  object.update(origin_json(layer));
  Object operands = Object::array();
  for (const OperandValue& operand : nan->found->operands)
    operands.push_back(number_json(operand.value));
  object.update({{"rank", number_or_null(report.rank)},
                 {"value", number_json(nan->found->value)},
                 {"cause", name_of(nan->cause)},
                 {"side", name_of(nan->side)},
                 {"operands", operands}});
  return object;
}

}  // namespace

std::string render_summary_json(const Report& report) {
  std::ostringstream stream;
  JsonStream json(stream);
  Object passes = Object::object();
  for (const FailOn level : {FailOn::kBits, FailOn::kPrecision, FailOn::kWrong})
    passes[name_of(level)] = exit_code(report, level);
  json.members({{"first_divergence", divergence_json(report)},
                {"first_nan", first_nan_json(report)},
                {"passes", passes}});
  json.finish();
  return stream.str();
}

void write_json(std::ostream& stream, const Report& report, const JsonMembers& more) {
  const LayerReport* bits = first_bit_difference(report);
  JsonStream json(stream);
  json.members({{"schema", kSchema},
                {"command", report.command},
                {"verdict", name_of(overall_verdict(report))},
                {"first_divergence", divergence_json(report)},
                {"first_nan", first_nan_json(report)},
                {"first_changed_decision", decision_json(report)},
                {"coverage", nullptr},
                {"first_bit_difference",
                 bits == nullptr ? Object() : element_json(*bits, *bits->bit_difference)}});
  write_alignment(json, report);
  json.list("layers", report.layers.size(), [&](size_t i) { return layer_json(report.layers[i]); });
  json.list("outputs", report.outputs.size(), [&](size_t i) {
    const OutputReport& output = report.outputs[i];
    Object object = tensor_json(output.tensor.name, output.tensor.type);
    const std::optional<ProgramResult>& result = output.result;
    object["kind"] = result ? Object(name_of(result->kind)) : Object();
    object["name"] = result ? Object(result->name) : Object();
    object["step"] = result && result->step ? Object(*result->step) : Object();
    object["only_in"] = side_name(output.only_in);
    object["difference"] = difference_json(output.difference);
    return object;
  });
  Object rest{{"stacks",
               {{"capture", stack_json(report.capture_stack)},
                {"replay", report.replay_stack ? stack_json(*report.replay_stack) : Object()}}},
              {"notes", all_notes(report)}};
  if (report.replay_stack) rest["bundle"] = bundle_fingerprint(report);
  json.members(rest);
  if (more) more(json);
  json.finish();
}

void write_contents_json(std::ostream& stream, const Recording& recording) {
  const Graph& graph = recording.graph;
  const auto stored_json = [&](TensorId id) {
    Object object = tensor_json(graph.tensor(id).name, graph.tensor(id).type);
    const std::optional<TensorRecord>& record = recording.tensors[id];
    object.update({{"stored", name_of(record ? record->stored : Stored::kNothing)},
                   {"dataset", word_or_null(record ? record->dataset : "")}});
    return object;
  };
  JsonStream json(stream);
  json.members({{"schema", kSchema},
                {"command", "inspect"},
                {"model", graph.name},
                {"keep", name_of(recording.keep)},
                {"producer", recording.producer},
                {"stacks", {{"capture", stack_json(recording.stack)}}}});
  json.list("sources", graph.sources.size(), [&](size_t i) {
    const Source& source = graph.sources[i];
    Object object = stored_json(source.tensor);
    object.update({{"kind", name_of(source.kind)},
                   {"generated", source.recipe.has_value()},
                   {"left_out", source.left_out}});
    return object;
  });
  json.list("layers", graph.layers.size(), [&](size_t i) {
    const Layer& layer = graph.layers[i];
    Object inputs = Object::array();
    Object operands = Object::array();
    Object outputs = Object::array();
    std::vector<NamedType> types;
    for (const TensorId id : layer.inputs)
      inputs.push_back(id == kNoTensor ? Object() : Object(graph.tensor(id).name));
    const int64_t own_inputs = layer.framework ? layer.framework->own_inputs : 0;
    for (const TensorId id : std::span(layer.inputs).subspan(own_inputs))
      operands.push_back(id == kNoTensor ? Object() : stored_json(id));
    for (const Output& output : layer.outputs) {
      outputs.push_back(stored_json(output.tensor));
      outputs.back()["role"] = name_of(output.role);
      types.push_back({graph.tensor(output.tensor).name, graph.tensor(output.tensor).type});
    }
    Object object{
        {"layer", layer.name},
        {"op", layer.op},
        {"call", word_or_null(layer.call)},
        {"arguments", word_or_null(layer.framework ? layer.framework->arguments.str() : "")},
        {"inputs", inputs},
        {"operands", operands},
        {"outputs", outputs},
        {"capture", side_json(types, recording.layers.at(i))}};
    object.update(origin_json(layer));
    return object;
  });
  json.list("outputs", graph.outputs.size(),
            [&](size_t i) { return stored_json(graph.outputs[i]); });
  json.members({{"notes", sentences_of(recording.notes)}});
  json.finish();
}

}  // namespace firstdiff
