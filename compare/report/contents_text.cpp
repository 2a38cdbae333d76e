#include "base/enum_names.h"
#include "compare/report/render.h"
#include "compare/report/sanitized.h"
#include "compare/report/words.h"

namespace firstdiff {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string kept_text(const std::optional<TensorRecord>& record) {
  if (!record) return "no values";
  if (record->stored == Stored::kNothing) return "only a hash";
  return record->stored == Stored::kAll ? "stored" : "a sample";
}

std::string stack_section(const StackDescription& stack) {
  Rows rows;
  for (const LibraryFile& library : stack.libraries)
    rows.push_back({library.name, library.version, library.path});
  for (const auto& [name, value] : stack.properties) rows.push_back({name, value});
  for (const auto& [name, value] : stack.environment) rows.push_back({name, value});
  std::string section = "Stack: " + stack_text(stack) + "\n" + table_text(rows, "  ");
  for (const Note& note : stack.warnings) {
    section += text("  {}: {}\n", note.kind == NoteKind::kRemark ? "Note" : "Warning",
                    sanitized(note.sentence()));
  }
  return section;
}

std::string sources_section(const Recording& recording) {
  Rows rows;
  for (const Source& source : recording.graph.sources) {
    const Tensor& tensor = recording.graph.tensor(source.tensor);
    const std::string kept = source.left_out ? "left out" : "stored";
    rows.push_back({tensor.name, name_of(source.kind), type_text(tensor.type),
                    source.recipe ? "generated: " + name_of(source.recipe->distribution) : kept});
  }
  return "Inputs and weights:\n" + table_text(rows, "  ");
}

std::string layers_section(const Recording& recording) {
  Rows rows{{"", "name", "op", "output", "type", "values", "finding", "run by"}};
  for (size_t i = 0; i < recording.layers.size(); ++i) {
    const Layer& layer = recording.graph.layers[i];
    const LayerRecord& record = recording.layers[i];
    for (const Output& output : layer.outputs) {
      const Tensor& tensor = recording.graph.tensor(output.tensor);
      std::vector<std::string> row{"",
                                   "",
                                   "",
                                   tensor.name,
                                   type_text(tensor.type),
                                   kept_text(recording.tensors[output.tensor])};
      if (is_placeholder({tensor.name, tensor.type})) row = {"", "", "", "none", "", ""};
      if (&output == layer.outputs.data()) {
        row[0] = text("{}", i + 1);
        row[1] = layer.name;
        row[2] = layer.op == kOpaque ? layer.call : layer.op;
        row.push_back(finding_word(record.finding.verdict));
        row.push_back(launch_text(record.launch) +
                      (layer.permissions.tf32 ? " (TF32 allowed)" : ""));
      }
      rows.push_back(std::move(row));
    }
  }
  return "Layers:\n" + table_text(rows, "  ");
}

}  // namespace

std::string render_contents_text(const Recording& recording) {
  const std::string& model = recording.graph.name;
  std::string head =
      sanitized(text("{} {} bundle of {}, written by {}",
                     model.empty() ? "A" : sanitized_name(model) + ": a", name_of(recording.keep),
                     count_text(std::ssize(recording.layers), "layer"), recording.producer)) +
      "\n";
  for (const std::string& note : sentences_of(recording.notes))
    head += "Note: " + sanitized(with_short_error(note)) + "\n";
  return join(std::array{head, stack_section(recording.stack), sources_section(recording),
                         layers_section(recording)},
              "\n");
}

}  // namespace firstdiff
