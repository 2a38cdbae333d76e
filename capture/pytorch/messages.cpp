#include "capture/pytorch/messages.h"

#include "formats/core/schema.h"

namespace firstdiff::pytorch {

BOOST_DESCRIBE_STRUCT(Opening, (),
                      (path, keep, force, json, command, shared_memory, death_notice,
                       is_provisional))
BOOST_DESCRIBE_STRUCT(Event, (),
                      (opening, stack, files, gpus, results, kernels, refusal, fault,
                       corrupt_transfer, out_of_memory))
BOOST_DESCRIBE_STRUCT(Request, (),
                      (task, call, arguments, permissions, blocks, inputs, outputs, random,
                       has_tolerance, all_on_gpu, gpu, imports))
BOOST_DESCRIBE_STRUCT(Reply, (), (error, verdict, report, summary))

nlohmann::json receive_json(Channel& channel) {
  const std::optional<std::string> message = channel.receive();
  if (!message) throw Hangup();
  return parse_json_text(*message, "Python's message");
}

Event receive_event(Channel& channel) { return from_json_value<Event>(receive_json(channel)); }

Event parse_event(const std::string& json) {
  return from_json_value<Event>(parse_json_text(json, "Python's message"));
}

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
