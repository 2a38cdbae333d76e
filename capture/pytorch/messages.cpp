#include "capture/pytorch/messages.h"

#include "formats/core/schema.h"

namespace firstdiff::pytorch {

BOOST_DESCRIBE_STRUCT(StoragePart, (),
                      (storage, bytes, misalignment, gpu, first, end, shared_at, watched))
BOOST_DESCRIBE_STRUCT(InputView, (), (view, kind))
BOOST_DESCRIBE_STRUCT(Begin, (),
                      (name, source, call, arguments, refusal, random, permissions, inputs))
BOOST_DESCRIBE_STRUCT(IdleMemory, (), (name, source))
BOOST_DESCRIBE_STRUCT(OutputView, (), (view, role, result, padded))
BOOST_DESCRIBE_STRUCT(TranslatedOperand, (), (view, constant, drawn))
BOOST_DESCRIBE_STRUCT(Translation, (), (op, attributes, inputs, outputs))
BOOST_DESCRIBE_STRUCT(End, (), (outputs, translation, arguments, kernels))
BOOST_DESCRIBE_STRUCT(Failure, (), (reason, crashed))
BOOST_DESCRIBE_STRUCT(Opening, (), (path, keep, force, death_notice))
BOOST_DESCRIBE_STRUCT(Closing, (), (notes, cut_short))
BOOST_DESCRIBE_STRUCT(Event, (),
                      (opening, begin, look, end, failure, closing, parts, ended, gpu_numbering,
                       stack, files, gpus, results, kernels, refusal, fault, corrupt_transfer,
                       out_of_memory))
BOOST_DESCRIBE_STRUCT(Request, (),
                      (task, call, arguments, permissions, blocks, inputs, outputs, random,
                       has_tolerance, all_on_gpu, gpu))
BOOST_DESCRIBE_STRUCT(Reply, (), (error, request, verdict, report, shared_memory, shared_label))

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
