#include "tools/reduce/private_values.h"

#include "base/enum_names.h"
#include "capture/cut/slice.h"
#include "compare/report/json_parts.h"
#include "compare/report/sanitized.h"

namespace firstdiff {
namespace {

/// "2 weights ('a', 'b')", or empty.
std::string some_private_names(const std::vector<PrivateValues>& private_data, SourceKind kind,
                               bool left_out = false) {
  constexpr int64_t kNamed = 3;
  std::vector<std::string> names;
  int64_t count = 0;
  for (const PrivateValues& values : private_data) {
    if (values.kind == kind && values.left_out == left_out && ++count <= kNamed)
      names.push_back(text("'{}'", sanitized_name(values.tensor)));
  }
  if (count > kNamed) names.emplace_back("...");
  return count == 0 ? "" : text("{} ({})", count_text(count, name_of(kind)), join(names, ", "));
}

}  // namespace

std::vector<PrivateValues> private_values(const Graph& graph) {
  std::vector<PrivateValues> values;
  for (const Source& source : graph.sources) {
    const Tensor& tensor = graph.tensor(source.tensor);
    if (is_private(source) && element_count(tensor.type.shape) > 0)
      values.push_back({tensor.name, source.kind, source.left_out});
  }
  return values;
}

std::string privacy_text(const std::vector<PrivateValues>& private_data) {
  std::vector<std::string> parts{some_private_names(private_data, SourceKind::kWeight),
                                 some_private_names(private_data, SourceKind::kInput)};
  std::erase(parts, "");
  const std::string left_out = some_private_names(private_data, SourceKind::kWeight, true);
  if (parts.empty() && left_out.empty())
    return "Private data: none; no real input or weight is inside.\n";
  std::string lines = "Private data:";
  if (!parts.empty()) lines += text(" the real values of {} are inside.", join(parts, " and "));
  if (!left_out.empty()) {
    lines += text(" {} of what was left out, {}, are inside, and may show or copy the values.",
                  parts.empty() ? "results" : "Results", left_out);
  }
  return lines + "\n";
}

Object private_json(const std::vector<PrivateValues>& private_data) {
  Object list = Object::array();
  for (const auto& [tensor, kind, left_out] : private_data)
    list.push_back({{"tensor", tensor}, {"kind", name_of(kind)}, {"left_out", left_out}});
  return list;
}

}  // namespace firstdiff
