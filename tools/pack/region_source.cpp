// The graph is JSON from an untrusted bundle. The rules are those of a replay, which are in
// python/firstdiff/regions/.
#include "tools/pack/region_source.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "capture/pytorch/operator_table.h"
#include "capture/pytorch/python_process.h"
#include "formats/core/json_fields.h"
#include "kernels/core/backend.h"
#include "tools/pack/python_text.h"
#include "tools/pack/recorded_values.h"

namespace firstdiff {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestGraph = 16;

constexpr std::string_view kFlexAttention =
    R"(from torch.nn.attention.flex_attention import BlockMask


def flex_attention(q, k, v, score, mask, scale, options, score_tensors, mask_tensors):
    mask_mod = lambda b, h, i, j: mask[-1](b, h, i, j, *mask_tensors)
    score_mod = lambda s, b, h, i, j: score(s, b, h, i, j, *score_tensors)
    parts = BlockMask(mask[:2], *mask[2:10], BLOCK_SIZE=mask[-3:-1], mask_mod=mask_mod).as_tuple()
    return torch.ops.higher_order.flex_attention(q, k, v, score_mod, parts, scale, options)


)";

const std::set<std::string>& listed_as(const std::string& kind) {
  static const auto table = [] {
    std::map<std::string, std::set<std::string>> rows;
    std::istringstream lines(pytorch::embedded_python().at("firstdiff/regions/functions.tsv"));
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::string first;
      words >> first;
      for (std::string word; words >> word;) rows[first].insert(word);
    }
    return rows;
  }();
  return table.at(kind);
}

std::pair<std::string, std::string> split_target(const std::string& target) {
  const size_t dot = target.rfind('.');
  if (dot == std::string::npos) return {"", target};
  return {target.substr(0, dot), target.substr(dot + 1)};
}

bool is_allowed_target(const std::string& target) {
  auto [space, name] = split_target(target);
  if (split_target(space).first == "torch.ops.aten")  // The name is that of an overload.
    return is_python_name(name) && name[0] != '_' && is_allowed_target(space);
  if (space == "attribute") return listed_as("attribute").contains(name);
  if (!listed_as("namespace").contains(space)) return listed_as("whole").contains(target);
  const std::string stem = name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
  return listed_as("function").contains(stem) ||
         pytorch::operator_row("aten::" + name).replayable ||
         pytorch::operator_row("aten::" + stem).replayable;
}

bool has_only(const std::string& value, std::string_view others) {
  return std::ranges::all_of(value, [&](unsigned char letter) {
    return (letter < 128 && std::isalnum(letter) != 0) ||
           others.find(static_cast<char>(letter)) != std::string_view::npos;
  });
}

std::vector<std::string> numbered(char letter, size_t count) {
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i) names.push_back(text("{}{}", letter, i));
  return names;
}

class GraphWriter {
 public:
  explicit GraphWriter(bool on_gpu) : on_gpu_(on_gpu) {}

  /// Adds the graph's function to `definitions`, after those of the graphs within it.
  void define(const std::string& name, const Json& graph) {
    constexpr size_t kMostInputs = 1 << 16;
    const auto inputs = graph.at("inputs").get<size_t>();
    if (++depth_ > kDeepestGraph || inputs > kMostInputs)
      fail<Unsupported>("its graph is too large");
    std::string lines = text("def {}({}):\n", name, join(numbered('x', inputs), ", "));
    std::string indent = "    ";
    for (int64_t number = -1; const Json& node : graph.at("nodes")) {
      ++number;
      if (node.at(0) == "torch.amp.autocast_mode._enter_autocast") {
        lines += text("{}with torch.autocast({}):\n", indent, join(values(node.at(1)), ", "));
        indent += "    ";
      } else if (node[0] == "torch.amp.autocast_mode._exit_autocast" && indent.size() > 4) {
        if (lines.ends_with(":\n")) lines += indent + "pass\n";
        indent.resize(indent.size() - 4);
      } else {
        lines += text("{}v{} = {}\n", indent, number, call(node));
      }
    }
    lines += text("    return {}\n\n\n", value(graph.at("outputs")));
    definitions += lines;
    --depth_;
  }

  std::string definitions;

 private:
  std::string call(const Json& node) {
    if (!node.at(0).is_string())
      fail<Unsupported>("its graph calls code that a bundle never holds");
    const auto target = node[0].get<std::string>();
    if (!is_allowed_target(target))
      fail<Unsupported>("{} is not among the functions that a bundle may call", target);
    if (target.ends_with("autograd_function_apply"))
      fail<Unsupported>("its graph has a function with a gradient of its own");
    std::vector<std::string> arguments = values(node.at(1));
    for (const auto& [key, item] : node.at(2).items()) {
      if (!is_python_name(key)) fail<Unsupported>("its graph has a keyword that is no name");
      arguments.push_back(key + "=" + value(item));
    }
    const auto [space, name] = split_target(target);
    if (target == "torch.ops.higher_order.flex_attention") {
      definitions += kFlexAttention;
      return text("flex_attention({})", join(arguments, ", "));
    }
    if (space != "Tensor" && space != "attribute")
      return text("{}({})", target, join(arguments, ", "));
    const std::string member = arguments.at(0) + "." + name;
    arguments.erase(arguments.begin());
    return space == "Tensor" ? text("{}({})", member, join(arguments, ", ")) : member;
  }

  std::vector<std::string> values(const Json& items) {
    std::vector<std::string> written;
    for (const Json& item : items) written.push_back(value(item));
    return written;
  }

  std::string value(const Json& plain) {
    if (plain.is_array()) return text("[{}]", join(values(plain), ", "));
    if (plain.is_string() && !has_only(plain.get<std::string>(), "_ ,.>-"))
      fail<Unsupported>("its graph holds text that a bundle may not pass on");
    if (plain.contains("input")) return text("x{}", plain["input"].get<size_t>());
    if (plain.contains("node")) return text("v{}", plain["node"].get<size_t>());
    if (plain.contains("tuple"))
      return text("({}{})", join(values(plain["tuple"]), ", "),
                  plain["tuple"].size() == 1 ? "," : "");
    if (plain.contains("dict")) return text("dict([{}])", join(values(plain["dict"]), ", "));
    if (plain.contains("slice")) return text("slice({})", join(values(plain["slice"]), ", "));
    if (plain.contains("ellipsis")) return "...";
    if (plain.contains("foreign")) fail<Unsupported>("its graph holds what a bundle never does");
    if (!plain.contains("graph")) return recorded_value(plain, on_gpu_);
    std::string name = text("graph{}", graphs_++);
    define(name, plain["graph"]);
    return name;
  }

  bool on_gpu_;
  int depth_ = 0;
  int graphs_ = 0;
};

std::string compile_expression(const Json& body) {
  const Json& back_end = body.at("back_end");
  const auto name = back_end.at("name").get<std::string>();
  if (back_end.contains("module") || !listed_as("back_end").contains(name))
    fail<Unsupported>("its back end is code that a bundle never holds; replay it with --import");
  std::vector<std::string> options;
  for (const auto& [key, item] : back_end.at("options").items()) {
    const auto is_part = [name = std::string_view(key)](const std::string& word) {
      return name.find(word) != std::string::npos;
    };
    if (!has_only(key, "_.") || !(item.is_number() || item.is_boolean()) ||
        std::ranges::any_of(listed_as("ignored_option"), is_part))
      continue;
    options.push_back(python_string(key) + ": " + recorded_value(item, false));
  }
  return text("torch.compile(region, backend={}, {}dynamic={}, fullgraph=True)",
              python_string(name),
              options.empty() ? "" : text("options={{{}}}, ", join(options, ", ")),
              body.at("dynamic").empty() ? "False" : "None");
}

std::string contexts_of(const Json& body, bool on_gpu) {
  std::string contexts = text("torch.set_grad_enabled({})", python_bool(body.at("grad")));
  for (const auto& [device, dtype] : body.at("autocast").items()) {
    contexts += text(", torch.autocast({}, {})",
                     on_gpu && device == "cpu" ? R"("cpu")" : "torch.device(DEVICE).type",
                     recorded_value({{"dtype", dtype}}, on_gpu));
  }
  return contexts;
}

constexpr std::string_view kGradientLines =
    R"(        pairs = [(y, g) for y, g in zip([*results, *[{}]], [{}]) if g is not None]
        torch.autograd.backward(*zip(*pairs))
    return [getattr(x, "grad", None) for x in given]
)";

}  // namespace

std::string region_definitions(const Layer& layer, const Json& recorded) {
  const Json& body = recorded.at("body");
  const Json& arguments = recorded.at("arguments");
  const bool on_gpu = layer.framework.value().on_gpu;
  GraphWriter writer(on_gpu);
  writer.define("region", body.at("graph"));
  const std::vector<std::string> operands = numbered('x', body["graph"]["inputs"].get<size_t>());
  if (arguments.size() < operands.size()) fail<Unsupported>("it lacks operands");
  const std::vector<std::string> gradients = numbered('g', arguments.size() - operands.size());
  std::string lines = text("def {}({}{}{}):\n", kRegionRunner, join(operands, ", "),
                           gradients.empty() ? "" : ", ", join(gradients, ", "));
  for (size_t i = 0; i < operands.size(); ++i) {
    if (arguments[i].at(1).contains("requires_grad"))
      lines += text("    {}.requires_grad_()\n", operands[i]);
  }
  if (!gradients.empty()) lines += text("    given = [{}]\n", join(operands, ", "));
  std::vector<std::string> computed;
  for (const Json& name : body.at("computed")) {
    if (std::ranges::count(operands, name.get<std::string>()) == 0)
      fail<Unsupported>("it writes to what is no operand");
    if (gradients.empty()) fail<Unsupported>("it writes to an operand that has a gradient");
    lines += text("    {} = {}.clone()\n", computed.emplace_back(name), name.get<std::string>());
  }
  for (const Json& place : body.at("dynamic")) {
    lines += text("    torch._dynamo.maybe_mark_dynamic(x{}, {})\n", place.at(0).get<size_t>(),
                  place.at(1).get<size_t>());
  }
  lines += text("    with {}:\n        results = {}({})\n", contexts_of(body, on_gpu),
                compile_expression(body), join(operands, ", "));
  lines += gradients.empty() ? "    return results\n"
                             : text(kGradientLines, join(computed, ", "), join(gradients, ", "));
  return "import math\nimport operator\n\n\n" + writer.definitions + lines;
}

}  // namespace firstdiff
