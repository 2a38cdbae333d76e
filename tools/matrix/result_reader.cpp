#include "tools/matrix/result_reader.h"

#include "base/enum_names.h"
#include "compare/result/fingerprint.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/replay_side.h"

namespace firstdiff {
namespace {

Cell cell_in(const JsonNode& json, FailOn fail_on) {
  Cell cell{.node = word_in(json, "node"),
            .file = word_in(json, "file"),
            .device = word_in(json, "device"),
            .card = word_in(json, "card"),
            .model = word_in(json, "model"),
            .driver = word_in(json, "driver"),
            .variables = words_in(json.at("variables")),
            .options = words_in(json.at("options")),
            .link = word_in(json, "link"),
            .result = {.name = word_in(json, "stack"),
                       .versions = named_words_in(json.at("versions")),
                       .status = parse_name<StackStatus>(word_in(json, "result"), "result"),
                       .layer = word_in(json, "layer"),
                       .tensor = word_in(json, "tensor"),
                       .note = word_in(json, "note"),
                       .mixture = word_in(json, "mixture"),
                       .substituted = named_words_in(json.at("substituted"))}};
  StackResult& result = cell.result;
  if (!json.at("index").is_null()) result.index = json.at("index").integers();
  if (!cell.ran()) {
    result.status = StackStatus::kSkipped;
    return cell;
  }
  result.verdict = parse_name<Verdict>(word_in(json, "verdict"), "verdict");
  const bool tolerated = result.verdict == Verdict::kPrecision && fail_on == FailOn::kWrong;
  if (cell.passes() && result.verdict > Verdict::kRounding && !tolerated)
    json.reject(text("is good and {} at once", name_of(result.verdict)));
  return cell;
}

Matrix matrix_in(const JsonNode& json, FailOn fail_on) {
  if (const std::string judged = word_in(json, "fail_on"); judged != name_of(fail_on))
    fail("the result was judged with --fail-on {}; merge it with the same", judged);
  Matrix matrix{.bundle = word_in(json, "bundle"), .notes = notes_in(json.at("run_notes"))};
  for (const JsonNode& cell : json.at("cells").items()) {
    if (matrix.cells.emplace_back(cell_in(cell, fail_on)).ran() && matrix.bundle.empty())
      fail("the result does not say which bundle it is of");
  }
  if (matrix.cells.empty()) fail("the result has no cells");
  return matrix;
}

Matrix one_replay_in(const JsonNode& json, FailOn fail_on) {
  const Report report = replay_side_of(json);
  // Version 0.1.0 wrote no fingerprint.
  return {.bundle = json.find("bundle") ? json.at("bundle").string() : layers_fingerprint(report),
          .cells = {cell_of(report, fail_on)}};
}

}  // namespace

Matrix read_result(std::string_view contents, FailOn fail_on) {
  const size_t last = contents.find_last_not_of(" \t\r\n");
  if (last == std::string_view::npos) fail("the result is empty");
  std::optional<JsonNode> json;
  try {
    json = JsonNode::parse(contents, "the result");
  } catch (const Error& error) {
    // The parser's line and column would put each such file in a group of its own.
    if (contents[0] == '{' &&
        std::string_view(error.what()).find("parse error") != std::string::npos)
      fail("the result is cut short or damaged: it is not valid JSON");
    throw;
  }
  if (const int64_t schema = json->at("schema").integer(); schema != 1)
    fail("the result has schema {}, and this firstdiff reads 1", schema);
  const std::string command = word_in(*json, "command");
  if (command == "matrix") return matrix_in(*json, fail_on);
  if (command == "compare") return one_replay_in(*json, fail_on);
  fail("the result is a report of `{}`, not of `matrix` or `compare`", command);
}

}  // namespace firstdiff
