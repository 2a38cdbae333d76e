// The messages between supervisor and worker. Both are the same program, so this may change freely.
#include "compare/jobs/job.h"

#include "formats/fields.h"
#include "formats/json_fields.h"

namespace firstdiff {

template <class Visit>
void fields(Tuning& x, Visit&& visit) {
  visit("conv_algorithm", x.conv_algorithm);
  visit("workspace_bytes", x.workspace_bytes);
  visit("arrangement", x.arrangement);
}

template <class Visit>
void fields(RunOptions& x, Visit&& visit) {
  visit("tuning", x.tuning);
  visit("repeat", x.repeat);
  visit("no_sync", x.no_sync);
}

template <class Visit>
void fields(Tolerance& x, Visit&& visit) {
  visit("relative", x.relative);
  visit("absolute", x.absolute);
}

template <class Visit>
void fields(ReplayOptions& x, Visit&& visit) {
  visit("chained", x.chained);
  visit("judge", x.judge);
  visit("settings", x.settings);
  visit("precision", x.precision);
  visit("tolerance", x.tolerance);
  visit("run", x.run);
}

template <class Visit>
void fields(Crash& x, Visit&& visit) {
  visit("layer", x.layer);
  visit("reason", x.reason);
  visit("back_to_back", x.back_to_back);
}

template <class Visit>
void fields(Job& x, Visit&& visit) {
  visit("task", x.task);
  visit("input", x.input);
  visit("other", x.other);
  visit("output", x.output);
  visit("device", x.device);
  visit("libraries", x.libraries);
  visit("inputs", x.inputs);
  visit("shapes", x.shapes);
  visit("seed", x.seed);
  visit("keep", x.keep);
  visit("crash", x.crash);
  visit("replay", x.replay);
  visit("python", x.python.python);
  visit("native", x.python.native);
  visit("tensor", x.tensor);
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
}

template <class Visit>
void fields(OutputReport& x, Visit&& visit) {
  visit("tensor", x.tensor);
  visit("difference", x.difference);
}

template <class Visit>
void fields(Report& x, Visit&& visit) {
  visit("command", x.command);
  visit("judge", x.judge);
  visit("capture_stack", x.capture_stack);
  visit("replay_stack", x.replay_stack);
  visit("layers", x.layers);
  visit("outputs", x.outputs);
  visit("notes", x.notes);
  visit("finished", x.finished);
}

template <class Visit>
void fields(Update& x, Visit&& visit) {
  visit("layer_names", x.layer_names);
  visit("stack", x.stack);
  visit("layer", x.layer);
  visit("phase", x.phase);
  visit("row", x.row);
  visit("report", x.report);
  visit("recording", x.recording);
  visit("trouble", x.trouble);
  visit("message", x.message);
  visit("done", x.done);
}

std::string encode_message(const Job& job) { return to_json_value(job).dump(); }
std::string encode_message(const Update& update) { return to_json_value(update).dump(); }

Job decode_job(const std::string& message) {
  return from_json_value<Job>(parse_json_text(message, "the supervisor's message"));
}

Update decode_update(const std::string& message) {
  return from_json_value<Update>(parse_json_text(message, "the worker's message"));
}

}  // namespace firstdiff
