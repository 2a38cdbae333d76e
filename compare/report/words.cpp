#include "compare/report/words.h"

#include <algorithm>
#include <cctype>

#include "base/enum_names.h"
#include "base/text.h"
#include "compare/report/sanitized.h"

namespace firstdiff {

std::string stack_text(const StackDescription& stack) {
  if (stack.backend == "recorded")
    return "recorded by " + (stack.device.empty() ? "another runtime" : sanitized(stack.device));
  if (stack.backend.empty()) return "not started";
  std::vector<std::string> parts{stack.backend == "cpu" ? "CPU, " + stack.device : stack.device};
  if (!stack.driver.empty()) parts.push_back("driver " + stack.driver);
  for (const char* name : {"PyTorch", "cuBLAS", "cuDNN", "OpenBLAS"}) {
    for (const LibraryFile& library : stack.libraries) {
      if (library.name == name) parts.push_back(text("{} {}", name, library.version));
    }
  }
  return sanitized(join(parts, "  "));
}

std::string launch_text(const Launch& launch) {
  return launch.algorithm.empty() ? launch.library
                                  : text("{} {}", launch.library, launch.algorithm);
}

std::string origin_line(const Report& report, const LayerReport& layer) {
  if (!layer.origin) return "";
  const auto& [step, module, source, node, loss_scaled] = *layer.origin;
  std::vector<std::string> parts;
  if (report.rank) parts.push_back(text("rank {}", *report.rank));
  if (step) parts.push_back(text("step {}", *step));
  if (!module.empty()) parts.push_back("module " + sanitized_name(module));
  if (!node.empty()) parts.push_back(sanitized_name(node));
  if (!source.empty())
    parts.push_back((node.empty() ? "" : "the gradient of ") + sanitized_name(source));
  return parts.empty() ? "" : text("  Where: {}\n", join(parts, ", "));
}

std::string side_words(Side side) {
  if (side == Side::kUnknown) return "on one side, but it is not known which";
  return side == Side::kBoth ? "on both sides" : "in the " + name_of(side);
}

std::string finding_word(Verdict verdict) {
  if (verdict == Verdict::kIncomplete) return "not judged";
  return verdict == Verdict::kRounding ? "right" : name_of(verdict);
}

bool is_placeholder(const NamedType& output) {
  return output.type == TensorType{DType::kUInt8, {0}};
}

std::string layer_heading(const char* title, const Report& report, const LayerReport& layer,
                          int64_t output, std::optional<int64_t> position) {
  const NamedType& tensor = layer.outputs.at(output);
  std::vector<std::string> facts;
  if (layer.op != kOpaque) facts.push_back(sanitized_name(layer.op));
  if (layer.outputs.size() > 1) {
    const size_t repeated = tensor.name.starts_with(layer.name + ":") ? layer.name.size() + 1 : 0;
    facts.push_back("output " + sanitized_name(tensor.name.substr(repeated)));
  }
  if (!is_placeholder(tensor)) facts.push_back(type_text(tensor.type));
  std::string line = text("{}: layer {}, {}", title, &layer - report.layers.data() + 1,
                          sanitized_name(layer.name));
  if (!facts.empty()) line += text(" ({})", join(facts, ", "));
  if (position && !tensor.type.shape.empty())
    line += ", element " + index_text(coordinate(*position, tensor.type.shape));
  return sanitized(line) + "\n" + origin_line(report, layer);
}

std::string with_short_error(const std::string& note) {
  size_t end = std::min(note.find("Error: "), note.find("Exception: "));
  while ((end = note.find(". ", end)) != std::string::npos) {
    end += 2;
    // A full stop that no capital follows ends an abbreviation.
    if (std::isupper(static_cast<unsigned char>(note[end])) != 0)
      return note.substr(0, end) + "[--json has the rest]";
  }
  return note;
}

std::string table_text(const std::vector<std::vector<std::string>>& rows,
                       const std::string& indent) {
  constexpr size_t kWidest = 56;  // Keeps one long name from widening every row.
  constexpr size_t kLongestCell = 2 * kLongestName + 4;  // A range of layers has two names.
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(sanitized(row[i], kLongestCell).size(), kWidest));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line = indent;
    for (size_t i = 0; i < row.size(); ++i)
      line += text("{:<{}}  ", sanitized(row[i], kLongestCell), widths[i]);
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace firstdiff
