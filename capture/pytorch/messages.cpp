#include "capture/pytorch/messages.h"

#include "formats/core/fields.h"
#include "formats/core/json_fields.h"

namespace firstdiff::pytorch {

template <class Visit>
void fields(StoragePart& x, Visit&& visit) {
  visit("storage", x.storage);
  visit("bytes", x.bytes);
  visit("misalignment", x.misalignment);
  visit("gpu", x.gpu);
  visit("first", x.first);
  visit("end", x.end);
  visit("shared_at", x.shared_at);
  visit("watched", x.watched);
}

template <class Visit>
void fields(InputView& x, Visit&& visit) {
  visit("view", x.view);
  visit("kind", x.kind);
}

template <class Visit>
void fields(Begin& x, Visit&& visit) {
  visit("name", x.name);
  visit("source", x.source);
  visit("call", x.call);
  visit("arguments", x.arguments);
  visit("refusal", x.refusal);
  visit("random", x.random);
  visit("permissions", x.permissions);
  visit("inputs", x.inputs);
}

template <class Visit>
void fields(Look& x, Visit&& visit) {
  visit("name", x.name);
  visit("source", x.source);
}

template <class Visit>
void fields(OutputView& x, Visit&& visit) {
  visit("view", x.view);
  visit("role", x.role);
  visit("result", x.result);
  visit("padded", x.padded);
}

template <class Visit>
void fields(TranslatedOperand& x, Visit&& visit) {
  visit("view", x.view);
  visit("constant", x.constant);
  visit("drawn", x.drawn);
}

template <class Visit>
void fields(Translation& x, Visit&& visit) {
  visit("op", x.op);
  visit("attributes", x.attributes);
  visit("inputs", x.inputs);
  visit("outputs", x.outputs);
}

template <class Visit>
void fields(End& x, Visit&& visit) {
  visit("outputs", x.outputs);
  visit("translation", x.translation);
  visit("arguments", x.arguments);
  visit("kernels", x.kernels);
}

template <class Visit>
void fields(Failure& x, Visit&& visit) {
  visit("reason", x.reason);
  visit("crashed", x.crashed);
}

template <class Visit>
void fields(Opening& x, Visit&& visit) {
  visit("path", x.path);
  visit("keep", x.keep);
  visit("force", x.force);
  visit("death_notice", x.death_notice);
}

template <class Visit>
void fields(Closing& x, Visit&& visit) {
  visit("notes", x.notes);
  visit("cut_short", x.cut_short);
}

template <class Visit>
void fields(Event& x, Visit&& visit) {
  visit("opening", x.opening);
  visit("begin", x.begin);
  visit("look", x.look);
  visit("end", x.end);
  visit("failure", x.failure);
  visit("closing", x.closing);
  visit("parts", x.parts);
  visit("ended", x.ended);
  visit("gpu_numbering", x.gpu_numbering);
  visit("stack", x.stack);
  visit("files", x.files);
  visit("gpus", x.gpus);
  visit("results", x.results);
  visit("kernels", x.kernels);
  visit("refusal", x.refusal);
  visit("fault", x.fault);
  visit("out_of_memory", x.out_of_memory);
}

template <class Visit>
void fields(Request& x, Visit&& visit) {
  visit("task", x.task);
  visit("call", x.call);
  visit("arguments", x.arguments);
  visit("permissions", x.permissions);
  visit("blocks", x.blocks);
  visit("inputs", x.inputs);
  visit("outputs", x.outputs);
  visit("random", x.random);
  visit("has_tolerance", x.has_tolerance);
  visit("all_on_gpu", x.all_on_gpu);
  visit("gpu", x.gpu);
}

template <class Visit>
void fields(Reply& x, Visit&& visit) {
  visit("error", x.error);
  visit("request", x.request);
  visit("verdict", x.verdict);
  visit("report", x.report);
  visit("shared_memory", x.shared_memory);
  visit("shared_label", x.shared_label);
}

nlohmann::json receive_json(Channel& channel) {
  const std::optional<std::string> message = channel.receive();
  if (!message) throw Hangup();
  return parse_json_text(*message, "Python's message");
}

Event receive_event(Channel& channel) { return from_json_value<Event>(receive_json(channel)); }

void receive_bytes(Channel& channel, std::span<std::byte> to) {
  if (!channel.read_exactly(reinterpret_cast<char*>(to.data()), to.size())) throw Hangup();
}

void send_message(Channel& channel, const Request& request) {
  channel.send(to_json_value(request).dump());
}

void send_message(Channel& channel, const Reply& reply) {
  channel.send(to_json_value(reply).dump());
}

void send_message(Channel& channel, const std::map<std::string, std::string>& texts) {
  channel.send(to_json_value(texts).dump());
}

}  // namespace firstdiff::pytorch
