// The messages between supervisor and worker. Both are the same program, so this may change freely.
#include "tools/tasks/job.h"

#include "base/binary_fields.h"
#include "compare/result/report_fields.h"
#include "formats/core/json_fields.h"
#include "formats/core/schema.h"
#include "tools/tasks/attachment_fields.h"
#include "tools/tasks/checkup_fields.h"

namespace firstdiff {

template <class Visit>
void fields(Tuning& x, Visit&& visit) {
  visit("conv_algorithm", x.conv_algorithm);
  visit("workspace_bytes", x.workspace_bytes);
  visit("cudnn_api", x.cudnn_api);
  visit("copies", x.copies);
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
  visit("targets", x.targets);
  visit("replay", x.replay);
  visit("python", x.python.python);
  visit("native", x.python.native);
  visit("tensor", x.tensor);
  visit("details", x.details);
  visit("explained", x.explained);
  visit("weights", x.weights);
  visit("wanted", x.wanted);
  visit("notes", x.notes);
  visit("pack", x.pack);
  visit("exam", x.exam);
}

template <class Visit>
void fields(Steps& x, Visit&& visit) {
  visit("names", x.names);
  visit("work", x.work);
}

template <class Visit>
void fields(Update& x, Visit&& visit) {
  visit("opening", x.opening);
  visit("steps", x.steps);
  visit("stack", x.stack);
  visit("layer", x.layer);
  visit("phase", x.phase);
  visit("row", x.row);
  visit("report", x.report);
  visit("recording", x.recording);
  visit("outcome", x.outcome);
  visit("packing", x.packing);
  visit("gpus", x.gpus);
  visit("test", x.test);
  visit("trouble", x.trouble);
  visit("message", x.message);
  visit("done", x.done);
}

std::string encode_message(const Job& job) { return to_json_value(job).dump(); }

std::string encode_message(const Update& update) {
  BinaryWriter writer;
  writer.write(update);
  return std::move(writer.bytes);
}

Job decode_job(const std::string& message) {
  return from_json_value<Job>(parse_json_text(message, "the supervisor's message"));
}

Update decode_update(const std::string& message) { return BinaryReader(message).next<Update>(); }

}  // namespace firstdiff
