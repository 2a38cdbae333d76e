// The fields of a report, for base/binary_fields.h. They go from the worker to the supervisor,
// and may change freely.
#pragma once

#include "compare/result/report.h"
#include "formats/core/schema.h"

namespace firstdiff {

template <class Visit>
void fields(Grid& x, Visit&& visit) {
  visit("split", x.split);
  visit("height", x.height);
  visit("width", x.width);
  visit("cell_height", x.cell_height);
  visit("cell_width", x.cell_width);
}

template <class Visit>
void fields(RatedElement& x, Visit&& visit) {
  visit("element", x.element);
  visit("ratio", x.ratio);
}

template <class Visit>
void fields(ErrorPicture& x, Visit&& visit) {
  visit("failing", x.failing);
  visit("ratios", x.ratios);
  visit("rated", x.rated);
  visit("histogram", x.histogram);
  visit("elements", x.elements);
}

template <class Visit>
void fields(DifferencePicture& x, Visit&& visit) {
  visit("differing", x.differing);
  visit("largest", x.largest);
  visit("lowest_octave", x.lowest_octave);
  visit("octaves", x.octaves);
  visit("nonfinite", x.nonfinite);
}

template <class Visit>
void fields(Neighbour& x, Visit&& visit) {
  visit("position", x.position);
  visit("capture", x.capture);
  visit("replay", x.replay);
}

template <class Visit>
void fields(LayerDetail& x, Visit&& visit) {
  visit("output", x.output);
  visit("grid", x.grid);
  visit("capture", x.capture);
  visit("replay", x.replay);
  visit("difference", x.difference);
  visit("focus", x.focus);
  visit("neighbours", x.neighbours);
}

template <class Visit>
void fields(LayerView& x, Visit&& visit) {
  visit("capture_ratio", x.capture_ratio);
  visit("replay_ratio", x.replay_ratio);
  visit("detail", x.detail);
  visit("capped", x.capped);
  visit("trouble", x.trouble);
}

template <class Visit>
void fields(NamedType& x, Visit&& visit) {
  visit("name", x.name);
  visit("type", x.type);
}

template <class Visit>
void fields(ElementReport& x, Visit&& visit) {
  visit("output", x.output);
  visit("position", x.position);
  visit("capture", x.capture);
  visit("replay", x.replay);
  visit("reference", x.reference);
  visit("allowed", x.allowed);
}

template <class Visit>
void fields(TensorDifference& x, Visit&& visit) {
  visit("differing", x.differing);
  visit("nonfinite_in_capture", x.nonfinite_in_capture);
  visit("nonfinite_in_replay", x.nonfinite_in_replay);
  visit("largest", x.largest);
  visit("relative", x.relative);
}

template <class Visit>
void fields(LayerReport& x, Visit&& visit) {
  visit("name", x.name);
  visit("op", x.op);
  visit("outputs", x.outputs);
  visit("verdict", x.verdict);
  visit("side", x.side);
  visit("judged", x.judged);
  visit("same_inputs", x.same_inputs);
  visit("note", x.note);
  visit("capture", x.capture);
  visit("replay", x.replay);
  visit("divergence", x.divergence);
  visit("bit_difference", x.bit_difference);
  visit("difference", x.difference);
  visit("view", x.view);
}

template <class Visit>
void fields(OutputReport& x, Visit&& visit) {
  visit("tensor", x.tensor);
  visit("difference", x.difference);
}

template <class Visit>
void fields(RowResult& x, Visit&& visit) {
  visit("name", x.name);
  visit("outcome", x.outcome);
  visit("reason", x.reason);
}

template <class Visit>
void fields(ExplainedLayer& x, Visit&& visit) {
  visit("layer", x.layer);
  visit("outputs", x.outputs);
}

template <class Visit>
void fields(Report& x, Visit&& visit) {
  visit("command", x.command);
  visit("judge", x.judge);
  visit("calls_hash", x.calls_hash);
  visit("capture_stack", x.capture_stack);
  visit("replay_stack", x.replay_stack);
  visit("layers", x.layers);
  visit("outputs", x.outputs);
  visit("notes", x.notes);
  visit("finished", x.finished);
  visit("explained", x.explained);
}

}  // namespace firstdiff
