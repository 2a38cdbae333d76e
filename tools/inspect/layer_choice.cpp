#include "tools/inspect/layer_choice.h"

#include <algorithm>

#include "base/suggest.h"
#include "tools/inspect/inspect_task.h"

namespace firstdiff {

int64_t find_layer(const std::filesystem::path& bundle, const std::string& typed,
                   const Supervision& supervision, const std::string& option) {
  std::vector<std::string> names;
  const Recording recording = inspect_bundle({bundle}, supervision);
  for (const Layer& layer : recording.graph.layers) names.push_back(layer.name);
  const auto named = std::ranges::find(names, typed);
  if (named != names.end()) return named - names.begin();
  for (int64_t index = 0; index < std::ssize(names); ++index) {
    if (typed == text("{}", index + 1)) return index;
  }
  fail("{} is '{}', but {} has no such name or number among its {}; {}", option, typed,
       bundle.string(), count_text(std::ssize(names), "layer"), suggest(typed, names));
}

}  // namespace firstdiff
