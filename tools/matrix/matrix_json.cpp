// These keys are a contract: add to them, but never rename or remove one.
#include "compare/report/json_parts.h"
#include "tools/bisect/stack_result_json.h"
#include "tools/matrix/attribution.h"
#include "tools/matrix/matrix_report.h"
#include "tools/matrix/matrix_words.h"
#include "tools/matrix/outcome.h"

namespace firstdiff {
namespace {

Object cell_json(const Cell& cell) {
  Object object{{"node", word_or_null(cell.node)},     {"file", word_or_null(cell.file)},
                {"device", word_or_null(cell.device)}, {"card", word_or_null(cell.card)},
                {"model", word_or_null(cell.model)},   {"driver", word_or_null(cell.driver)},
                {"variables", cell.variables},         {"options", cell.options},
                {"link", word_or_null(cell.link)},     {"stack", word_or_null(cell.result.name)}};
  object.update(result_json(cell.result));
  object.erase("name");
  return object;
}

Object positions_json(const Matrix& matrix, const CellGroup& cells) {
  Object positions = Object::array();
  for (const Cell* cell : cells) positions.push_back(cell - matrix.cells.data());
  return positions;
}

Object follows_json(const std::vector<MatrixFinding>& findings) {
  if (findings.empty()) return nullptr;
  const std::string first = what_it_follows(findings[0].pattern);
  for (const MatrixFinding& finding : findings) {
    if (what_it_follows(finding.pattern) != first) return "several";
  }
  return first;
}

}  // namespace

std::string render_matrix_json(const Matrix& matrix) {
  const std::vector<MatrixFinding> findings = findings_of(matrix);
  Object object{{"schema", kSchema},
                {"command", "matrix"},
                {"verdict", name_of(overall_verdict(matrix))},
                {"follows", follows_json(findings)},
                {"bundle", word_or_null(matrix.bundle)},
                {"fail_on", name_of(matrix.fail_on)}};
  for (const char* key : {"findings", "groups", "cells"}) object[key] = Object::array();
  for (const MatrixFinding& finding : findings) {
    object["findings"].push_back({{"follows", what_it_follows(finding.pattern)},
                                  {"pattern", name_of(finding.pattern)},
                                  {"hardware_suspected", finding.suspects_hardware()},
                                  {"text", finding_text(finding)},
                                  {"next", word_or_null(step_after(matrix, finding))},
                                  {"cells", positions_json(matrix, finding.cells)}});
  }
  for (const CellGroup& group : groups_of(matrix)) {
    const Object first = result_json(group[0]->result);
    object["groups"].push_back({{"result", first.at("result")},
                                {"verdict", first.at("verdict")},
                                {"layer", first.at("layer")},
                                {"cells", positions_json(matrix, group)}});
  }
  for (const Cell& cell : matrix.cells) object["cells"].push_back(cell_json(cell));
  object.update({{"notes", matrix_notes(matrix)}, {"run_notes", sentences_of(matrix.notes)}});
  return dumped(object);
}

}  // namespace firstdiff
