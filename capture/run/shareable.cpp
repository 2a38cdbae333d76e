#include "capture/run/shareable.h"

#include <set>

#include "base/anonymous.h"
#include "base/text.h"
#include "base/variables.h"

namespace firstdiff {
namespace {

template <class Named>
void hide_names(std::vector<Named>& all) {
  std::set<std::string> taken;
  int64_t number = 0;
  for (Named& each : all) {
    const std::string hidden = anonymous_name(each.name);
    if (hidden == each.name) continue;
    if (taken.empty()) {
      for (const Named& other : all) taken.insert(other.name);
    }
    each.name = hidden;
    while (!taken.insert(each.name).second) each.name = text("{}_{}", hidden, ++number);
  }
}

void hide_names_and_notes(Graph& graph, Notes& notes) {
  graph.name = anonymous_file_name(graph.name);
  hide_names(graph.tensors);
  hide_names(graph.layers);
  for (Note& note : notes) note.detail = anonymous(note.detail);
}

}  // namespace

// The JSON is scanned, since parsing each call would slow the opening of a long recording.
void make_shareable(FrameworkCall& call) {
  const std::string_view json = call.arguments;
  std::string hidden;
  size_t done = 0;
  int64_t depth = 0;
  // The arguments are the first list. PyTorch's settings follow, and have dots in their names.
  for (size_t at = json.find('['); at < json.size(); ++at) {
    if (json[at] == '[') ++depth;
    if (json[at] == ']' && --depth == 0) break;
    if (json[at] != '"') continue;
    const size_t begin = ++at;
    while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
    if (at >= json.size() || !may_hold_path_or_url(json.substr(begin, at - begin))) continue;
    hidden.append(json.substr(done, begin - done)) += "<hidden>";
    done = at;
  }
  if (done > 0) call.arguments = hidden.append(json.substr(done));
}

void make_shareable(Model& model) { hide_names_and_notes(model.graph, model.notes); }

void make_shareable(Recording& recording) {
  hide_names_and_notes(recording.graph, recording.notes);
  for (Layer& layer : recording.graph.layers) {
    if (layer.framework) make_shareable(*layer.framework);
  }
  for (ProgramResult& result : recording.results) result.name = anonymous_name(result.name);
  recording.stack.environment = shareable_variables(std::move(recording.stack.environment));
  for (Note& warning : recording.stack.warnings) warning.detail = anonymous(warning.detail);
  for (LayerRecord& layer : recording.layers) {
    if (!layer.finding.note.empty()) layer.finding.note = anonymous(layer.finding.note);
  }
}

}  // namespace firstdiff
