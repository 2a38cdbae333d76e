#include "tools/matrix/replay_side.h"

#include <algorithm>

#include "base/enum_names.h"
#include "compare/result/verdict.h"

namespace firstdiff {
namespace {

StackDescription stack_in(const JsonNode& json) {
  StackDescription stack{.backend = word_in(json, "backend"),
                         .device = word_in(json, "device"),
                         .driver = word_in(json, "driver"),
                         .environment = named_words_in(json.at("environment")),
                         .warnings = notes_in(json.at("warnings"))};
  for (const JsonNode& library : json.at("libraries").items())
    stack.libraries.push_back({word_in(library, "name"), word_in(library, "version")});
  return stack;
}

std::optional<ElementReport> element_in(const JsonNode& json, const LayerReport& row) {
  if (json.is_null() || json.at("index").is_null()) return std::nullopt;
  const std::vector<int64_t> index = json.at("index").integers();
  for (int64_t output = 0; output < std::ssize(row.outputs); ++output) {
    const auto& [name, type] = row.outputs[output];
    if (name != word_in(json, "tensor") || index.size() != type.shape.size()) continue;
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= type.shape[axis] ||
          __builtin_mul_overflow(position, type.shape[axis], &position) ||
          __builtin_add_overflow(position, index[axis], &position))
        json.at("index").reject("lies outside its tensor");
    }
    return ElementReport{output, position};
  }
  json.reject("names no output of its layer");
}

LayerRecord record_in(const JsonNode& json, const LayerReport& row) {
  LayerRecord record{
      .status = parse_name<LayerStatus>(word_in(json, "status"), "status"),
      .launch = {.library = word_in(json, "library"),
                 .algorithm = word_in(json, "algorithm"),
                 .settings = named_words_in(json.at("settings"))},
      .finding = {.verdict = parse_name<Verdict>(word_in(json, "verdict"), "verdict"),
                  .note = word_in(json, "note")}};
  if (const auto element = element_in(json.at("first_nonfinite"), row))
    record.finding.first_nonfinite = {element->output, element->position.value()};
  for (const JsonNode& failure : json.at("first_failures").items()) {
    if (const auto element = element_in(failure, row))
      record.finding.first_failures.push_back({{element->output, element->position.value()}});
  }
  return record;
}

LayerReport row_in(const JsonNode& json) {
  LayerReport row{.name = word_in(json, "layer"), .op = word_in(json, "op")};
  for (const JsonNode& output : json.at("outputs").items())
    row.outputs.push_back({word_in(output, "tensor"), {.shape = output.at("shape").integers()}});
  row.capture = record_in(json.at("capture"), row);
  row.replay = record_in(json.at("replay"), row);
  row.same_inputs = json.at("same_inputs").boolean();
  // The stated verdict may rest on the capture's side, so it serves only to tell how the two agree.
  Agreement agreement{.same_bits = word_in(json, "verdict") == name_of(Verdict::kIdentical)};
  if (word_in(json, "side") == name_of(Side::kUnknown)) agreement.gross_difference.emplace();
  decide(row, agreement, Judge::kReplay);
  return row;
}

}  // namespace

Report replay_side_of(const JsonNode& json) {
  Report report{.command = "compare",
                .judge = Judge::kReplay,
                .capture_stack = stack_in(json.at("stacks").at("capture")),
                .replay_stack = stack_in(json.at("stacks").at("replay")),
                .notes = notes_in(json.at("notes"))};
  const JsonNode bits = json.at("first_bit_difference");
  Verdict worst_stated = Verdict::kIdentical;
  for (const JsonNode& layer : json.at("layers").items()) {
    LayerReport& row = report.layers.emplace_back(row_in(layer));
    worst_stated =
        std::max(worst_stated, parse_name<Verdict>(word_in(layer, "verdict"), "verdict"));
    if (row.replay->status == LayerStatus::kCrashed)
      report.stopped_by = note_from_sentence(row.replay->finding.note).kind;
    if (!bits.is_null() && word_in(bits, "layer") == row.name)
      row.bit_difference = element_in(bits, row).value_or(ElementReport{});
  }
  for (const JsonNode& output : json.at("outputs").items()) {
    const JsonNode difference = output.at("difference");
    if (difference.is_null()) continue;
    report.outputs.emplace_back().difference = {
        .nonfinite_in_replay = difference.at("nonfinite_in_replay_only").integer()};
  }
  if (report.capture_stack.backend == "cuda" &&
      find_note(report.notes, NoteKind::kRanOnCpu) != nullptr)
    fail("the bundle is from a GPU, and the replay found none");
  const Note* stop = find_note(report.notes, NoteKind::kReplayStopped);
  if (stop != nullptr) report.stopped_by = note_from_sentence(stop->detail).kind;
  // A verdict beyond that of every layer is that of work which was cut short.
  report.finished =
      stop == nullptr && parse_name<Verdict>(word_in(json, "verdict"), "verdict") <= worst_stated;
  return report;
}

std::string word_in(const JsonNode& object, std::string_view key) {
  const JsonNode word = object.at(key);
  return word.is_null() ? "" : word.string();
}

std::vector<std::string> words_in(const JsonNode& list) {
  std::vector<std::string> words;
  for (const JsonNode& word : list.items()) words.push_back(word.string());
  return words;
}

Notes notes_in(const JsonNode& list) {
  Notes notes;
  for (const std::string& sentence : words_in(list)) notes.push_back(note_from_sentence(sentence));
  return notes;
}

std::map<std::string, std::string> named_words_in(const JsonNode& object) {
  std::map<std::string, std::string> words;
  for (const JsonNode& word : object.members()) words[word.key()] = word.string();
  return words;
}

}  // namespace firstdiff
