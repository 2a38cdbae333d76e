// The program's side of python/firstdiff/referee/judging/exchange.py, which leads the exchange.
#include "base/anonymous.h"
#include "capture/pytorch/operator_table.h"
#include "capture/pytorch/requests.h"
#include "formats/core/element.h"
#include "formats/core/schema.h"
#include "kernels/referee/judging/expected_piece.h"
#include "kernels/referee/judging/piecewise.h"
#include "kernels/run/packed.h"

namespace firstdiff::pytorch {
namespace {

/// A part of one of the request's inputs or outputs.
struct OperandPart {
  bool is_output = false;
  int64_t number = 0;
  Shape starts;
  Shape sizes;
};

/// What was seen of a custom kernel without its reference's values.
struct Observation {
  Verdict verdict = Verdict::kIncomplete;  ///< See is_suspect().
  std::string sentence;
  int64_t count = 0;  ///< Of elements. If there are any, the rest is about the first.
  int64_t output = 0;
  int64_t position = 0;
  double value = 0;
};

/// A message with neither `wanted` nor `piece` is the last.
struct ReferenceMessage {
  std::optional<OperandPart> wanted;  ///< Python asks for these values, in row-major order.

  /// The right values follow, and then their slack. With `asks`, Python waits for an answer.
  std::optional<OperandPart> piece;
  std::vector<TensorType> results;
  std::string note;
  std::string doubt;
  std::string precision;
  bool asks = false;

  std::vector<int64_t> right;  ///< For each output, how many elements were within the allowance.
  bool on_gpu = false;
  bool is_ruled = false;  ///< A rule judged it, and not PyTorch's float64 alone.
  std::string method;     ///< For a procedure: "against its source graph in float64".
  std::string refusal;
  std::optional<Observation> observed;
};

BOOST_DESCRIBE_STRUCT(OperandPart, (), (is_output, number, starts, sizes))
BOOST_DESCRIBE_STRUCT(Observation, (), (verdict, sentence, count, output, position, value))
BOOST_DESCRIBE_STRUCT(ReferenceMessage, (),
                      (wanted, piece, results, note, doubt, precision, asks, right, on_gpu,
                       is_ruled, method, refusal, observed))

void send_part(Channel& channel, Device& device, const Call& call, const OperandPart& part) {
  const View& whole = part.is_output
                          ? call.outputs.at(part.number)
                          : call.inputs.at(call.layer->framework.value().own_inputs + part.number);
  const Packed values(device, part_of(whole, {part.starts, part.sizes}));
  send_bytes(channel, device.memory(), values.data(), values.bytes());
}

ArrayPtr receive_array(Channel& channel, const TensorType& type) {
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
  receive_bytes(channel, bytes);
  return array_from_bytes(type, std::move(bytes));
}

ExpectedPiece receive_piece(Channel& channel, const ReferenceMessage& message,
                            const OperandPart& part) {
  return {part.number,
          {part.starts, part.sizes},
          receive_array(channel, message.results.at(0)),
          receive_array(channel, message.results.at(1)),
          message.note,
          message.doubt,
          message.precision};
}

std::string method_text(const Call& call, const ReferenceMessage& last) {
  if (!last.method.empty()) return anonymous(last.method);
  if (last.on_gpu && !last.is_ruled)
    return "by PyTorch's float64 on the GPU, which may share a kernel's faults of indexing";
  const Judging judging = operator_row(call.layer->call).judging;
  return judging_text(last.is_ruled || judging == Judging::kExact ? judging : Judging::kFramework);
}

Finding observed_finding(const Call& call, const Observation& seen, const std::string& method) {
  Finding finding{.verdict = seen.verdict,
                  .note = method.empty() ? "judged by what needs no reference" : "judged " + method,
                  .failing = seen.count};
  if (is_failure(seen.verdict)) {
    finding.diagnosis = {seen.sentence};
  } else {
    finding.note = text("there is no referee for {}. {}", call.layer->call, seen.sentence);
  }
  if (seen.count == 0) return finding;
  finding.elements = call.outputs.at(seen.output).count();
  finding.first_failures = {{{seen.output, seen.position}, seen.value, kNaN, kNaN}};
  return finding;
}

Finding concluded(const Call& call, PiecewiseFinding& pieces, const ReferenceMessage& last) {
  for (int64_t output = 0; output < std::ssize(last.right); ++output)
    pieces.add_right(output, last.right[output]);
  Finding finding = pieces.whole();
  if (last.observed && !is_failure(finding.verdict))
    return observed_finding(call, *last.observed, last.method);
  if (!last.refusal.empty() && !is_failure(finding.verdict))
    return {.note =
                text("there is no referee for {}: {}", call.layer->call, anonymous(last.refusal))};
  if (finding.verdict == Verdict::kIncomplete) return finding;
  finding.note = text("judged {}{}{}", method_text(call, last), finding.note.empty() ? "" : "; ",
                      finding.note);
  return finding;
}

}  // namespace

Finding judge_by_answer(Channel& channel, Device& device, const Call& call) {
  PiecewiseFinding pieces(call);
  while (true) {
    const auto message = from_json_value<ReferenceMessage>(receive_json(channel));
    if (message.wanted) {
      send_part(channel, device, call, *message.wanted);
    } else if (message.piece) {
      const ExpectedPiece piece = receive_piece(channel, message, *message.piece);
      pieces.add(piece.output, piece.box, judge_piece(device, call, piece));
      if (message.asks) channel.send(nlohmann::json{{"stop", pieces.has_failed_enough()}}.dump());
    } else {
      return concluded(call, pieces, message);
    }
  }
}

}  // namespace firstdiff::pytorch
