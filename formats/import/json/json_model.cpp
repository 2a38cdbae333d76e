#include "formats/import/json/json_model.h"

#include <algorithm>

#include "base/error.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "formats/core/bytes.h"
#include "formats/core/limits.h"
#include "formats/import/json/json_sources.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestJsonModel = 64 * kChunkBytes;

// Every other key of a layer is an attribute of its op.
std::vector<std::string> json_layer_keys() {
  return {"name", "op", "inputs", "weights", "outputs", "tf32"};
}

Attribute json_attribute(const JsonNode& node) {
  if (node.is_boolean()) return int64_t{node.boolean() ? 1 : 0};
  if (node.is_integer()) return node.integer();
  if (node.is_number()) return node.number();
  if (node.is_string()) return node.string();
  if (!node.is_list()) {
    node.reject(R"(must be a number, a string or a list of numbers; attributes go beside "op")");
  }
  if (std::ranges::all_of(node.items(), &JsonNode::is_integer)) return node.integers();
  return node.numbers();
}

Attributes json_attributes(const JsonNode& layer) {
  const std::vector<std::string> keys = json_layer_keys();
  Attributes attributes;
  for (const JsonNode& member : layer.members()) {
    const std::optional<std::string> key = closest_name(member.key(), keys);
    if (!key) {
      attributes[member.key()] = json_attribute(member);
    } else if (*key != member.key()) {
      layer.reject(
          text(R"(has the unknown key "{}"; did you mean "{}"?)", printable(member.key()), *key));
    }
  }
  return attributes;
}

// One name may stand for a list of one.
std::vector<JsonNode> json_names(const JsonNode& node) {
  return node.is_string() ? std::vector{node} : node.items();
}

std::string json_layer_name(const JsonNode& layer, size_t index) {
  const auto name = layer.find("name");
  if (!name) return text("{}{}", layer.at("op").string(), index);
  if (name->string().empty()) name->reject("is empty");
  return valid_utf8(name->string());
}

void check_json_ops(const JsonNode& layers, const OpCatalog& ops) {
  const std::vector<std::string> known = ops.names();
  std::map<std::string, int64_t> unknown;
  for (const JsonNode& layer : layers.items()) {
    if (!layer.find("op")) json_attributes(layer);  // Points out a misspelt key.
    const std::string op = layer.at("op").string();
    if (std::ranges::find(known, op) == known.end()) ++unknown[op];
  }
  std::vector<std::string> list;
  for (const auto& [op, count] : unknown) {
    const std::optional<std::string> closest = closest_name(op, known);
    list.push_back(text("{} ({}{})", printable(op), count_text(count, "layer"),
                        closest ? text("; did you mean '{}'?", *closest) : ""));
  }
  if (!list.empty()) {
    layers.reject(
        text("use unsupported ops: {}. docs/reference/ops.md lists the ops", join(list, ", ")));
  }
}

class JsonImporter {
 public:
  JsonImporter(const std::filesystem::path& path, const JsonNode& root, ModelBuilder& builder)
      : root_(root), builder_(builder), defaults_{.model = path} {
    root.allow_only({"seed", "dtype", "inputs", "weights", "layers", "outputs", "doctor"});
    if (const auto dtype = root.find("dtype")) defaults_.dtype = json_dtype(*dtype);
    if (const auto seed = root.find("seed")) defaults_.seed = seed->unsigned_integer();
    defaults_.seed = builder.options().seed.value_or(defaults_.seed);
  }

  void run() {
    const JsonNode layers = root_.at("layers");
    check_layer_count(std::ssize(layers.items()), "the model");
    check_json_ops(layers, builder_.ops());
    check_options();
    const std::vector<TensorId> inputs = add_sources(root_, "inputs", "", SourceKind::kInput);
    if (!inputs.empty()) previous_ = inputs.front();
    add_sources(root_, "weights", "", SourceKind::kWeight);
    for (const JsonNode& layer : layers.items()) add_layer(layer);
    if (const auto outputs = root_.find("outputs")) {
      if (json_names(*outputs).empty()) outputs->reject("is empty");
      for (const JsonNode& name : json_names(*outputs)) builder_.add_output(tensor(name));
    } else {
      add_unread_outputs();
    }
  }

 private:
  void check_options() const {
    std::vector<std::string> names;
    const auto collect = [&](const std::optional<JsonNode>& group, const std::string& prefix) {
      if (!group) return;
      for (const JsonNode& source : group->members()) names.push_back(prefix + source.key());
    };
    collect(root_.find("inputs"), "");
    const std::vector<std::string> inputs = names;
    collect(root_.find("weights"), "");
    for (size_t index = 0; const JsonNode& layer : root_.at("layers").items()) {
      collect(layer.find("weights"), json_layer_name(layer, index++) + ".");
    }
    builder_.check_option_names(names, inputs);
  }

  std::vector<TensorId> add_sources(const JsonNode& owner, std::string_view key,
                                    const std::string& prefix, SourceKind kind) {
    const auto group = owner.find(key);
    if (!group) return {};
    return add_json_sources(builder_, *group, prefix, kind, defaults_);
  }

  [[nodiscard]] TensorId tensor(const JsonNode& name) const {
    if (const auto id = builder_.find(valid_utf8(name.string()))) return *id;
    name.reject(text("is '{}', which is no input, weight or earlier output; {}",
                     printable(name.string()), tensor_hint(name.string())));
  }

  [[nodiscard]] std::string tensor_hint(const std::string& typed) const {
    if (builder_.find(typed + "_out")) return text("did you mean '{}_out'?", printable(typed));
    return suggest(typed, builder_.tensor_names());
  }

  // The layer's own weights come last, unless "inputs" gives them a place.
  std::vector<TensorId> operands(const JsonNode& node, const std::string& name) {
    const std::vector<TensorId> weights =
        add_sources(node, "weights", name + ".", SourceKind::kWeight);
    std::vector<TensorId> inputs;
    if (const auto names = node.find("inputs")) {
      for (const JsonNode& input : json_names(*names)) {
        inputs.push_back(input.is_null() ? kNoTensor : tensor(input));
      }
    } else if (previous_ != kNoTensor) {
      inputs.push_back(previous_);
    }
    for (const TensorId weight : weights) {
      if (std::ranges::find(inputs, weight) == inputs.end()) inputs.push_back(weight);
    }
    return inputs;
  }

  void add_layer(const JsonNode& node) {
    Layer layer{.name = json_layer_name(node, builder_.graph().layers.size()),
                .op = node.at("op").string(),
                .attributes = json_attributes(node)};
    layer.inputs = operands(node, layer.name);
    if (const auto tf32 = node.find("tf32")) layer.permissions.tf32 = tf32->boolean();
    std::vector<std::string> outputs;
    if (const auto names = node.find("outputs")) {
      for (const JsonNode& name : json_names(*names)) outputs.push_back(valid_utf8(name.string()));
    }
    builder_.add_layer(std::move(layer), std::move(outputs));
    previous_ = builder_.graph().layers.back().outputs.front().tensor;
  }

  void add_unread_outputs() {
    std::set<TensorId> unread;
    for (const Layer& layer : builder_.graph().layers) {
      for (const TensorId input : layer.inputs) unread.erase(input);
      for (const Output& output : layer.outputs) unread.insert(output.tensor);
    }
    for (const TensorId id : unread) builder_.add_output(id);
  }

  const JsonNode& root_;
  ModelBuilder& builder_;
  SourceDefaults defaults_;
  TensorId previous_ = kNoTensor;
};

}  // namespace

JsonNode read_json_model(const std::filesystem::path& path) {
  const ArrayPtr bytes = file_bytes(path);
  if (const int64_t size = byte_count(bytes->type()); size > kLargestJsonModel) {
    fail("{} has {}, too much for a JSON model; keep values in npy files", path.string(),
         size_text(size));
  }
  return JsonNode::parse(read_text(*bytes, 0, kLargestJsonModel), path.string());
}

Model load_json_model(const std::filesystem::path& path, const ModelOptions& options,
                      const OpCatalog& ops) {
  const JsonNode root = read_json_model(path);
  ModelBuilder builder(path, options, ops);
  JsonImporter(path, root, builder).run();
  return builder.finish();
}

}  // namespace firstdiff
