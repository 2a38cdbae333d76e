// The fields of the plain structs, for formats/core/json_fields.h. These keys are part of the
// bundle format (docs/reference/bundle-format.md): add to them, but do not rename them.
#pragma once

#include "formats/core/recording.h"

namespace firstdiff {

template <class Visit>
void fields(TensorType& x, Visit&& visit) {
  visit("dtype", x.dtype);
  visit("shape", x.shape);
}

template <class Visit>
void fields(Storage& x, Visit&& visit) {
  visit("bytes", x.bytes);
  visit("misalignment", x.misalignment);
  visit("device", x.device);
}

template <class Visit>
void fields(Tensor& x, Visit&& visit) {
  visit("name", x.name);
  visit("type", x.type);
  visit("strides", x.strides);
  visit("offset", x.offset);
  visit("storage", x.storage);
  visit("version", x.version);
}

template <class Visit>
void fields(Recipe& x, Visit&& visit) {
  visit("distribution", x.distribution);
  visit("a", x.a);
  visit("b", x.b);
  visit("seed", x.seed);
}

template <class Visit>
void fields(Permissions& x, Visit&& visit) {
  visit("tf32", x.tf32);
  visit("reduced_reduction", x.reduced_reduction);
  visit("bf16", x.bf16);
  visit("fp16_accumulation", x.fp16_accumulation);
  visit("flush_denormal", x.flush_denormal);
}

template <class Visit>
void fields(Output& x, Visit&& visit) {
  visit("tensor", x.tensor);
  visit("role", x.role);
}

template <class Visit>
void fields(FrameworkCall& x, Visit&& visit) {
  visit("arguments", x.arguments);
  visit("own_inputs", x.own_inputs);
  visit("own_outputs", x.own_outputs);
  visit("results", x.results);
  visit("padded", x.padded);
  visit("random", x.random);
  visit("on_gpu", x.on_gpu);
}

template <class Visit>
void fields(Layer& x, Visit&& visit) {
  visit("name", x.name);
  visit("op", x.op);
  visit("call", x.call);
  visit("attributes", x.attributes);
  visit("inputs", x.inputs);
  visit("outputs", x.outputs);
  visit("permissions", x.permissions);
  visit("framework", x.framework);
}

template <class Visit>
void fields(Source& x, Visit&& visit) {
  visit("tensor", x.tensor);
  visit("kind", x.kind);
  visit("recipe", x.recipe);
  visit("synthetic", x.synthetic);
  visit("left_out", x.left_out);
}

template <class Visit>
void fields(Graph& x, Visit&& visit) {
  visit("name", x.name);
  visit("storages", x.storages);
  visit("tensors", x.tensors);
  visit("sources", x.sources);
  visit("layers", x.layers);
  visit("outputs", x.outputs);
}

template <class Visit>
void fields(LibraryFile& x, Visit&& visit) {
  visit("name", x.name);
  visit("version", x.version);
  visit("path", x.path);
}

template <class Visit>
void fields(StackDescription& x, Visit&& visit) {
  visit("backend", x.backend);
  visit("device", x.device);
  visit("driver", x.driver);
  visit("libraries", x.libraries);
  visit("properties", x.properties);
  visit("environment", x.environment);
  visit("warnings", x.warnings);
}

template <class Visit>
void fields(Place& x, Visit&& visit) {
  visit("output", x.output);
  visit("position", x.position);
}

template <class Visit>
void fields(JudgedElement& x, Visit&& visit) {
  visit("place", x.place);
  visit("value", x.value);
  visit("reference", x.reference);
  visit("allowed", x.allowed);
}

template <class Visit>
void fields(OperandExcerpt& x, Visit&& visit) {
  visit("operand", x.operand);
  visit("offsets", x.offsets);
  visit("bits", x.bits);
}

template <class Visit>
void fields(Finding& x, Visit&& visit) {
  visit("verdict", x.verdict);
  visit("note", x.note);
  visit("precision", x.precision);
  visit("noise_ratio", x.noise_ratio);
  visit("elements", x.elements);
  visit("failing", x.failing);
  visit("first_failures", x.first_failures);
  visit("worst", x.worst);
  visit("evidence", x.evidence);
  visit("first_nonfinite", x.first_nonfinite);
  visit("diagnosis", x.diagnosis);
  visit("remedies", x.remedies);
}

template <class Visit>
void fields(Launch& x, Visit&& visit) {
  visit("library", x.library);
  visit("algorithm", x.algorithm);
  visit("method", x.method);
  visit("settings", x.settings);
  visit("kernels", x.kernels);
}

template <class Visit>
void fields(TensorRecord& x, Visit&& visit) {
  visit("digests", x.digests);
  visit("stored", x.stored);
  visit("dataset", x.dataset);
}

template <class Visit>
void fields(LayerRecord& x, Visit&& visit) {
  visit("status", x.status);
  visit("launch", x.launch);
  visit("input_digests", x.input_digests);
  visit("finding", x.finding);
}

template <class Visit>
void fields(Recording& x, Visit&& visit) {
  visit("producer", x.producer);
  visit("referee", x.referee);
  visit("keep", x.keep);
  visit("stack", x.stack);
  visit("graph", x.graph);
  visit("tensors", x.tensors);
  visit("layers", x.layers);
  visit("notes", x.notes);
}

}  // namespace firstdiff
