#include "formats/import/onnx/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "formats/import/onnx/translation.h"

namespace firstdiff {
namespace {

const std::vector<OnnxDimension>& dimensions_of(const OnnxValue& value) {
  static const std::vector<OnnxDimension> kNone;
  return value.shape ? *value.shape : kNone;
}

// The sizes of symbolic dimensions. A size that one input sets holds for all inputs.
class OnnxSymbols {
 public:
  void bind(const std::string& symbol, int64_t size, const std::string& origin) {
    const Binding& bound = bindings_.try_emplace(symbol, Binding{size, origin}).first->second;
    if (bound.size != size) {
      fail("the dimension '{}' is {} according to {}, but {} according to {}", printable(symbol),
           bound.size, bound.origin, size, origin);
    }
  }

  void bind(const OnnxValue& input, const Shape& shape) {
    const std::string origin = text("input '{}'", printable(input.name));
    if (!fits_declaration(input, shape)) {
      fail("{} was given the shape {}, but the model needs {}", origin, shape_text(shape),
           declared_shape_text(input));
    }
    for (size_t axis = 0; const OnnxDimension& dimension : dimensions_of(input)) {
      if (!dimension.symbol.empty()) bind(dimension.symbol, shape[axis], origin);
      ++axis;
    }
  }

  // The shape has -1 for each size that is not known yet.
  [[nodiscard]] Shape resolve(const OnnxValue& input) const {
    if (!input.shape) return {-1};
    Shape shape;
    for (const OnnxDimension& dimension : *input.shape) {
      const auto bound = bindings_.find(dimension.symbol);
      shape.push_back(bound == bindings_.end() ? std::max<int64_t>(dimension.size, -1)
                                               : bound->second.size);
    }
    return shape;
  }

 private:
  struct Binding {
    int64_t size = 0;
    std::string origin;
  };
  std::map<std::string, Binding> bindings_;
};

struct OnnxInput {
  const OnnxValue* declared = nullptr;
  DType dtype = DType::kFloat32;
  ArrayPtr values;
  std::optional<Shape> given;  // By --input or --shape.
  Shape shape;
};

// An input that has an initializer is a weight, unless the user overrides it.
std::vector<OnnxInput> real_inputs(const OnnxFile& file, ModelBuilder& builder) {
  std::vector<OnnxInput> inputs;
  for (const OnnxValue& declared : file.inputs) {
    if (!declared.dtype) continue;
    OnnxInput input{&declared, *declared.dtype};
    input.values = builder.given_values(declared.name, input.dtype);
    input.given = input.values ? input.values->type().shape : builder.given_shape(declared.name);
    if (input.given || !file.initializers.contains(declared.name)) inputs.push_back(input);
  }
  return inputs;
}

// Checks the names after --input and --shape. The latter may also name a symbolic dimension.
OnnxSymbols symbols_from_options(const OnnxFile& file, const ModelBuilder& builder) {
  std::vector<std::string> sources;
  std::set<std::string> symbols;
  for (const OnnxValue& input : file.inputs) {
    if (!file.initializers.contains(input.name)) sources.push_back(input.name);
    for (const OnnxDimension& dimension : dimensions_of(input)) symbols.insert(dimension.symbol);
  }
  symbols.erase("");
  for (const std::string& name : sources) symbols.erase(name);
  std::vector<std::string> resizable = sources;
  resizable.insert(resizable.end(), symbols.begin(), symbols.end());
  for (const auto& initializer : file.initializers) sources.push_back(initializer.first);
  builder.check_option_names(sources, resizable);

  OnnxSymbols bound;
  for (const auto& [name, shape] : builder.options().shapes) {
    if (!symbols.contains(name)) continue;
    if (shape.size() != 1) fail("--shape: '{}' is one dimension, so it takes one number", name);
    bound.bind(name, shape[0], "--shape");
  }
  return bound;
}

void require_sizes(const std::vector<OnnxInput>& inputs) {
  std::vector<std::string> open;
  std::string example;
  for (const OnnxInput& input : inputs) {
    Shape shape = input.shape;
    if (std::ranges::find(shape, -1) == shape.end()) continue;
    std::ranges::replace(shape, -1, 1);
    const std::string name = printable(input.declared->name);
    open.push_back(text("'{}' is {}", name, declared_shape_text(*input.declared)));
    example += text(" --shape {}={}", name, shape_text(shape));
  }
  if (!open.empty()) {
    fail("the model leaves sizes open: {}. Set them with --input, or for example with{}",
         join(open, ", "), example);
  }
}

// The rows of the smallest embedding table that the input indexes, or 0 if there is none.
int64_t embedding_rows(const OnnxFile& file, const std::string& input) {
  static const std::set<std::string> kSameValues{"Reshape",  "Flatten", "Squeeze", "Unsqueeze",
                                                 "Identity", "Expand",  "Slice",   "Cast"};
  std::set<std::string> aliases{input};
  int64_t rows = 0;
  for (const OnnxNode& node : file.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    if (kSameValues.contains(node.type) && aliases.contains(node.inputs[0])) {
      aliases.insert(node.outputs[0]);
    }
    if (node.type != "Gather" || !aliases.contains(node.inputs.back())) continue;
    const auto table = file.initializers.find(node.inputs[0]);
    if (table == file.initializers.end() || table->second->type().shape.empty() ||
        find_attribute<int64_t>(node, "axis").value_or(0) != 0) {
      return 0;
    }
    const int64_t size = table->second->type().shape[0];
    rows = rows == 0 ? size : std::min(rows, size);
  }
  return rows;
}

std::pair<Recipe, std::string> input_recipe(const OnnxFile& file, const std::string& name,
                                            DType dtype) {
  if (is_float(dtype)) return {{Distribution::kNormal, 0, 1}, "standard normal"};
  // Random zeros could hide every key from a query.
  if (name.ends_with("attention_mask")) return {{Distribution::kConstant, 1}, "all ones"};
  if (const int64_t rows = embedding_rows(file, name); rows > 0 && size_of(dtype) >= 4) {
    return {{Distribution::kIntegers, 0, static_cast<double>(rows)},
            text("whole numbers below {}", rows)};
  }
  // 0 and 1 are valid as nearly any index, token or mask.
  return {{Distribution::kIntegers, 0, 2}, "zeros and ones"};
}

void add_generated_input(const OnnxFile& file, ModelBuilder& builder, const std::string& name,
                         const TensorType& type) {
  const uint64_t seed = builder.options().seed.value_or(0);
  auto [recipe, words] = input_recipe(file, name, type.dtype);
  recipe.seed = tensor_seed(seed, name);
  builder.add_source(name, SourceKind::kInput, type, recipe);
  builder.note(
      text("input '{}' ({}) was generated: {}, seed {}", name, type_text(type), words, seed));
}

}  // namespace

void add_onnx_inputs(const OnnxFile& file, ModelBuilder& builder, OnnxTensors& tensors) {
  OnnxSymbols symbols = symbols_from_options(file, builder);
  std::vector<OnnxInput> inputs = real_inputs(file, builder);
  for (const OnnxInput& input : inputs) {
    if (input.given) symbols.bind(*input.declared, *input.given);
  }
  for (OnnxInput& input : inputs) {
    input.shape = input.given ? *input.given : symbols.resolve(*input.declared);
  }
  require_sizes(inputs);
  for (const OnnxInput& input : inputs) {
    const std::string& name = input.declared->name;
    if (input.values) {
      builder.add_source(name, SourceKind::kInput, input.values);
    } else {
      add_generated_input(file, builder, name, {input.dtype, input.shape});
    }
  }
  for (const auto& [name, values] : file.initializers) {
    if (builder.find(name)) continue;
    const ArrayPtr given = builder.given_values(name, values->type().dtype);
    if (given) require_shape(*given, values->type().shape, name);
    tensors.define_constant(name, given ? given : values);
  }
  std::set<std::string> unreadable = file.unreadable_initializers;
  for (const OnnxValue& input : file.inputs) unreadable.insert(input.name);
  for (const std::string& name : unreadable) {
    if (!tensors.is_defined(name)) tensors.define_constant(name, nullptr);
  }
}

bool fits_declaration(const OnnxValue& value, const Shape& shape) {
  return !value.shape ||
         std::equal(shape.begin(), shape.end(), value.shape->begin(), value.shape->end(),
                    [](int64_t size, const OnnxDimension& dimension) {
                      return dimension.size < 0 || dimension.size == size;
                    });
}

std::string declared_shape_text(const OnnxValue& value) {
  if (!value.shape) return "of any shape";
  std::vector<std::string> words;
  for (const auto& [size, symbol] : *value.shape) {
    const std::string open = symbol.empty() ? "?" : printable(symbol);
    words.push_back(size < 0 ? open : std::to_string(size));
  }
  return text("[{}]", join(words, ", "));
}

}  // namespace firstdiff
