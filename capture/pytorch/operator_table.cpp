#include "capture/pytorch/operator_table.h"

#include <map>
#include <sstream>

#include "base/enum_names.h"
#include "capture/pytorch/python_process.h"

namespace firstdiff::pytorch {
namespace {

std::map<std::string, OperatorRow, std::less<>> read_operator_table() {
  std::map<std::string, OperatorRow, std::less<>> rows;
  std::istringstream lines(embedded_python().at("firstdiff/calls/operators.tsv"));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    std::string name;
    std::string judged;
    std::string replay;
    std::istringstream(line) >> name >> judged >> replay;
    rows[name] = {parse_name<Judging>(judged.substr(judged.find('/') + 1), name), replay == "yes"};
  }
  return rows;
}

}  // namespace

OperatorRow operator_row(std::string_view call) {
  static const auto rows = read_operator_table();
  auto found = rows.find(call);
  if (found == rows.end()) found = rows.find(call.substr(0, call.find('.')));
  return found == rows.end() ? OperatorRow{} : found->second;
}

std::string judging_text(Judging judging) {
  switch (judging) {
    case Judging::kExact: return "by equal values, among the results that it leaves open";
    case Judging::kFormula: return "by its formula in float64";
    case Judging::kProperty: return "by the properties that its results must have";
    case Judging::kAdjoint: return "against its forward pass, and by PyTorch's float64 on the CPU";
    case Judging::kRandom: return "by what it may draw";
    case Judging::kFramework: return "by PyTorch's float64 on the CPU";
    default: return "by nothing";
  }
}

}  // namespace firstdiff::pytorch
