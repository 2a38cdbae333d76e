#include "formats/import/json/json_sources.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/enum_names.h"
#include "base/suggest.h"
#include "base/utf8.h"
#include "formats/core/element.h"
#include "formats/core/overflow.h"
#include "formats/import/model/model_files.h"

namespace firstdiff {
namespace {

// The keys that say where the values come from. A source has at most one.
std::vector<std::string> origin_keys() {
  std::vector<std::string> keys = all_names<Distribution>();
  keys.insert(keys.end(), {"fan_in", "values", "file"});
  return keys;
}

Shape json_shape(const JsonNode& node) {
  Shape shape = node.is_string() ? Shape{} : node.integers();
  try {
    if (node.is_string()) shape = parse_shape(node.string());
    element_count(shape);
  } catch (const Error& error) {
    node.reject(text("is invalid: {}", error.what()));
  }
  return shape;
}

bool dtype_holds(DType dtype, double value) { return decode(dtype, encode(dtype, value)) == value; }

// The numbers of nested lists, and the shape that the nesting gives.
std::vector<JsonNode> flatten_lists(const JsonNode& values, Shape& shape) {
  std::vector<JsonNode> level{values};
  while (!level.empty() && level.front().is_list()) {
    shape.push_back(std::ssize(level.front().items()));
    std::vector<JsonNode> next;
    for (const JsonNode& list : level) {
      const std::vector<JsonNode> items = list.items();
      if (std::ssize(items) != shape.back()) {
        list.reject(text("must have {}, like the first", count_text(shape.back(), "item")));
      }
      next.insert(next.end(), items.begin(), items.end());
    }
    level = std::move(next);
  }
  return level;
}

uint64_t literal_bits(const JsonNode& node, DType dtype) {
  if (node.is_boolean()) return encode(dtype, node.boolean() ? 1 : 0);
  if (node.is_integer() && dtype == DType::kUInt64) return node.unsigned_integer();
  if (node.is_integer() && dtype == DType::kInt64) return static_cast<uint64_t>(node.integer());
  if (is_float(dtype) ? overflows(node.number(), dtype) : !dtype_holds(dtype, node.number())) {
    node.reject(text("is {}, which {} cannot hold", node.number(), name_of(dtype)));
  }
  return encode(dtype, node.number());
}

Recipe json_recipe(const JsonNode& node, DType dtype) {
  Recipe recipe{.distribution = parse_name<Distribution>(node.key(), "distribution")};
  if (recipe.distribution == Distribution::kConstant) {
    literal_bits(node, dtype);
    recipe.a = node.is_boolean() ? static_cast<double>(node.boolean()) : node.number();
    return recipe;
  }
  constexpr std::array kMeanings{"", "[low, high]", "[mean, standard deviation]",
                                 "[low, one past the highest]", "[start, step]"};
  const std::string usage =
      text("must be {}", kMeanings.at(static_cast<size_t>(recipe.distribution)));
  if (!node.is_list() || node.items().size() != 2) node.reject(usage);
  recipe.a = node.items()[0].number();
  recipe.b = node.items()[1].number();
  const bool whole = recipe.distribution == Distribution::kIntegers;
  if (!is_finite(recipe.b - recipe.a)) node.reject(usage + ", both finite");
  if (recipe.distribution == Distribution::kNormal && recipe.b < 0) {
    node.reject(usage + ", the second not negative");
  }
  if ((whole || recipe.distribution == Distribution::kUniform) && recipe.a >= recipe.b) {
    node.reject(usage + ", the first below the second");
  }
  if (whole) {
    const std::vector<int64_t> range = node.integers();
    if (!is_float(dtype) && !(dtype_holds(dtype, recipe.a) && dtype_holds(dtype, recipe.b - 1))) {
      node.reject(text("is {}, more than {} can hold", index_text(range), name_of(dtype)));
    }
  }
  return recipe;
}

// One source, as the model declares it.
class JsonSource {
 public:
  JsonSource(ModelBuilder& builder, const JsonNode& node, std::string name, SourceKind kind,
             const SourceDefaults& defaults)
      : builder_(builder), node_(node), name_(std::move(name)), kind_(kind), defaults_(defaults) {
    if (node.is_string()) {
      shape_ = json_shape(node);
      return;
    }
    if (!node.is_object()) node.reject(R"(must be a shape such as "2x3", or an object: {...})");
    std::vector<std::string> keys = origin_keys();
    for (const std::string& key : keys) {
      const auto origin = node.find(key);
      if (!origin) continue;
      if (origin_) node.reject(text(R"(has both "{}" and "{}")", origin_->key(), key));
      origin_ = origin;
    }
    keys.insert(keys.begin(), {"shape", "dtype", "seed", "key"});
    node.allow_only(keys);
    if (const auto shape = node.find("shape")) shape_ = json_shape(*shape);
    if (const auto dtype = node.find("dtype")) dtype_ = json_dtype(*dtype);
    if (field("key") && !from("file")) node.reject(R"(has a "key" but no "file")");
    if (field("seed") && stored()) node.reject(R"(has a "seed" but is not generated)");
  }

  // `fan_in` is that of the last matrix or filter of the group, which a bias shares.
  TensorId add(std::optional<int64_t> fan_in) {
    ArrayPtr values;
    if (stored()) values = from("file") ? file_values() : listed_values();
    TensorType type = values ? values->type() : declared_type();
    if (ArrayPtr given = builder_.given_values(name_, type.dtype)) {
      if (kind_ == SourceKind::kWeight) require_shape(*given, type.shape, name_);
      require_rank("--input", given->type().shape, type.shape);
      return builder_.add_source(name_, kind_, std::move(given));
    }
    if (const std::optional<Shape> shape = builder_.given_shape(name_)) {
      if (values) fail("--shape cannot resize '{}', whose values are fixed; use --input", name_);
      require_rank("--shape", *shape, type.shape);
      type.shape = *shape;
    }
    if (values) return builder_.add_source(name_, kind_, std::move(values));
    Recipe made = recipe(type, fan_in);
    require_range(made, type, name_);
    const auto seed = field("seed");
    made.seed = seed ? seed->unsigned_integer() : tensor_seed(defaults_.seed, name_);
    return builder_.add_source(name_, kind_, std::move(type), made);
  }

 private:
  [[nodiscard]] std::optional<JsonNode> field(std::string_view key) const {
    return node_.is_object() ? node_.find(key) : std::nullopt;
  }
  [[nodiscard]] bool from(std::string_view key) const { return origin_ && origin_->key() == key; }
  [[nodiscard]] bool stored() const { return from("file") || from("values"); }
  [[nodiscard]] DType dtype() const {
    return dtype_.value_or(defaults_.dtype.value_or(DType::kFloat32));
  }

  [[nodiscard]] TensorType declared_type() const {
    if (!shape_) node_.reject(R"(needs a "shape", "values" or a "file")");
    return {dtype(), *shape_};
  }

  void require_rank(std::string_view flag, const Shape& given, const Shape& declared) const {
    if (given.size() == declared.size()) return;
    fail("{} gives '{}' the shape {}, but it must have {}, like the model's {}", flag, name_,
         shape_text(given), count_text(std::ssize(declared), "dimension"), shape_text(declared));
  }

  ArrayPtr file_values() {
    const std::string key = field("key") ? field("key")->string() : name_;
    const std::filesystem::path path = located(origin_->string());
    ArrayPtr array =
        builder_.open(path, key, field("key") ? UnnamedArray::kRefused : UnnamedArray::kAccepted);
    if (shape_) require_shape(*array, *shape_, name_);
    if (dtype_ || (defaults_.dtype && is_float(array->type().dtype)))
      array = builder_.as_dtype(std::move(array), dtype(), name_);
    std::error_code ignored;
    if (!is_replaced())
      builder_.note_file(array,
                         is_directory(path, ignored) ? located(path / (key + ".npy")) : path);
    return array;
  }

  /// The model's file then gives only a dtype and a shape.
  [[nodiscard]] bool is_replaced() const { return builder_.options().inputs.contains(name_); }

  [[nodiscard]] std::filesystem::path located(const std::string& named) const {
    if (is_replaced()) return defaults_.model.parent_path() / named;
    return file_of_model(
        defaults_.model, named, text("'{}'", printable(name_)),
        text(". If you trust it, name it yourself: --input {}=FILE", printable(name_)));
  }

  [[nodiscard]] ArrayPtr listed_values() const {
    Shape nesting;
    const std::vector<JsonNode> items = flatten_lists(*origin_, nesting);
    TensorType type{dtype(), shape_.value_or(nesting)};
    if (element_count(type.shape) != std::ssize(items) ||
        (nesting.size() > 1 && nesting != type.shape)) {
      origin_->reject(text("are {}, which does not fill the shape {}", shape_text(nesting),
                           shape_text(type.shape)));
    }
    std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
    for (int64_t i = 0; const JsonNode& item : items) {
      store_bits(bytes.data(), type.dtype, i++, literal_bits(item, type.dtype));
    }
    return array_from_bytes(std::move(type), std::move(bytes));
  }

  [[nodiscard]] Recipe recipe(const TensorType& type, std::optional<int64_t> fan_in) const {
    if (origin_ && !from("fan_in")) return json_recipe(*origin_, type.dtype);
    if (!is_float(type.dtype)) {
      node_.reject(text(R"(is {}, so it needs "integers", "constant", "ramp", "values" or "file")",
                        name_of(type.dtype)));
    }
    if (!origin_ && kind_ == SourceKind::kInput) return {Distribution::kNormal, 0, 1};
    int64_t count = fan_in.value_or(element_count(type.shape));
    if (type.shape.size() > 1) count = element_count(std::span(type.shape).subspan(1));
    if (origin_) {
      count = origin_->integer();
      if (count < 1) origin_->reject("must be 1 or more");
    }
    // Square root and division are correctly rounded, so the bound is the same everywhere.
    const double bound = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(count, 1)));
    return {Distribution::kUniform, -bound, bound};
  }

  ModelBuilder& builder_;
  const JsonNode& node_;
  std::string name_;
  SourceKind kind_;
  const SourceDefaults& defaults_;
  std::optional<JsonNode> origin_;
  std::optional<Shape> shape_;
  std::optional<DType> dtype_;
};

// Tools may sort an object's keys, so the usual names have a fixed order. If there is any other
// name, the written order holds.
std::vector<JsonNode> in_operand_order(std::vector<JsonNode> members) {
  static constexpr std::array kUsual{"weight", "scale", "bias", "mean", "variance"};
  const auto place = [](const JsonNode& node) { return std::ranges::find(kUsual, node.key()); };
  if (std::ranges::count(members, kUsual.end(), place) == 0) std::ranges::sort(members, {}, place);
  return members;
}

}  // namespace

DType json_dtype(const JsonNode& node) {
  if (const auto dtype = find_name<DType>(node.string())) return *dtype;
  node.reject(text("is not a dtype; {}", suggest(node.string(), all_names<DType>())));
}

std::vector<TensorId> add_json_sources(ModelBuilder& builder, const JsonNode& group,
                                       const std::string& prefix, SourceKind kind,
                                       const SourceDefaults& defaults) {
  std::vector<TensorId> ids;
  std::optional<int64_t> fan_in;
  for (const JsonNode& node : in_operand_order(group.members())) {
    ids.push_back(
        JsonSource(builder, node, valid_utf8(prefix + node.key()), kind, defaults).add(fan_in));
    const Shape& shape = builder.graph().tensor(ids.back()).type.shape;
    if (shape.size() > 1) fan_in = element_count(std::span(shape).subspan(1));
  }
  return ids;
}

}  // namespace firstdiff
