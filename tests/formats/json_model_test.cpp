#include <gtest/gtest.h>

#include <cmath>

#include "base/text.h"
#include "base/utf8.h"
#include "formats/arrays/array_files.h"
#include "formats/import/load/load_model.h"
#include "formats/import/model/model_builder.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"
#include "tests/support/files.h"

namespace firstdiff {
namespace {

using testing::fails_with;

constexpr std::string_view kSmallModel = R"({
  "seed": 5,
  "inputs": {"x": "2x3x8x8"},
  "layers": [
    {"name": "a", "op": "conv", "pads": 1, "tf32": true, "weights": {"w": "4x3x3x3", "b": "4"}},
    {"op": "relu"},
    {"name": "sum", "op": "add", "inputs": ["a_out", "relu1_out"], "outputs": "y"}
  ]})";

// A model that only copies the input `x`.
std::string model_with_input(std::string_view source) {
  return text(R"({{"inputs": {{"x": {}}}, "layers": [{{"op": "copy"}}]}})", source);
}

std::string model_with_layers(std::string_view layers) {
  return text(R"({{"inputs": {{"x": "2x4"}}, "layers": [{}]}})", layers);
}

TensorId id_in(const Model& model, const std::string& name) {
  return model.graph.find(name).value_or(kNoTensor);
}

TensorType type_in(const Model& model, const std::string& name) {
  return model.graph.tensor(id_in(model, name)).type;
}

std::vector<double> values_in(const Model& model, const std::string& name) {
  return read_values(*model.values.at(id_in(model, name)));
}

Recipe recipe_in(const Model& model, const std::string& name) {
  for (const Source& source : model.graph.sources) {
    if (source.tensor == id_in(model, name) && source.recipe) return *source.recipe;
  }
  ADD_FAILURE() << name << " has no recipe";
  return {};
}

class JsonModel : public ::testing::Test {
 protected:
  Model load(std::string_view contents, const ModelOptions& options = {}) {
    return load_model(folder.write("net.json", contents), options, op_catalog());
  }

  std::filesystem::path npy(const TensorType& type, double value) {
    const std::vector<double> values(static_cast<size_t>(element_count(type.shape)), value);
    write_npy(folder / "given.npy", *array_from_values(type, values));
    return folder / "given.npy";
  }

  testing::ScratchFolder folder;
};

TEST_F(JsonModel, ChainsLayersAndNamesWhatIsLeftUnnamed) {
  const Model model = load(kSmallModel);
  const Graph& graph = model.graph;
  EXPECT_EQ(graph.name, "net");
  ASSERT_EQ(graph.layers.size(), 3U);
  EXPECT_EQ(graph.layers[0].inputs,
            (std::vector{id_in(model, "x"), id_in(model, "a.w"), id_in(model, "a.b")}));
  EXPECT_EQ(graph.layers[0].attributes, (Attributes{{"pads", int64_t{1}}}));
  EXPECT_TRUE(graph.layers[0].permissions.tf32);
  EXPECT_FALSE(graph.layers[1].permissions.tf32);
  EXPECT_EQ(graph.layers[1].inputs, std::vector{id_in(model, "a_out")});
  EXPECT_EQ(graph.outputs, std::vector{id_in(model, "y")});
  EXPECT_EQ(type_in(model, "y"), (TensorType{DType::kFloat32, {2, 4, 8, 8}}));
}

TEST_F(JsonModel, ABiasSharesTheFanInOfItsFilter) {
  const Model model = load(kSmallModel);
  const double bound = 1 / std::sqrt(27.0);
  EXPECT_EQ(recipe_in(model, "x"), (Recipe{Distribution::kNormal, 0, 1, tensor_seed(5, "x")}));
  for (const char* name : {"a.w", "a.b"}) {
    EXPECT_EQ(recipe_in(model, name),
              (Recipe{Distribution::kUniform, -bound, bound, tensor_seed(5, name)}));
  }
}

TEST_F(JsonModel, SeedsDependOnTheModelsSeedAndTheNameUnlessGiven) {
  EXPECT_EQ(tensor_seed(0, "input"), 4371802935184509U);  // The same in every release.
  EXPECT_NE(tensor_seed(0, "ab"), tensor_seed(0, "ba"));
  EXPECT_NE(tensor_seed(0, "a"), tensor_seed(1, "a"));
  EXPECT_EQ(recipe_in(load(kSmallModel, {.seed = 9}), "x").seed, tensor_seed(9, "x"));
  EXPECT_EQ(
      recipe_in(load(model_with_input(R"({"shape": [2], "seed": 3})"), {.seed = 9}), "x").seed, 3U);
}

TEST_F(JsonModel, ReadsEveryRecipe) {
  const std::vector<std::pair<std::string, Recipe>> cases{
      {R"("normal": [1, 0.5])", {Distribution::kNormal, 1, 0.5}},
      {R"("uniform": [-1, 2])", {Distribution::kUniform, -1, 2}},
      {R"("integers": [0, 256], "dtype": "uint8")", {Distribution::kIntegers, 0, 256}},
      {R"("constant": "-inf")", {Distribution::kConstant, -HUGE_VAL, 0}},
      {R"("ramp": [1, -2])", {Distribution::kRamp, 1, -2}},
      {R"("fan_in": 16)", {Distribution::kUniform, -0.25, 0.25}},
  };
  for (const auto& [words, recipe] : cases) {
    const Model model = load(model_with_input(R"({"shape": "3", "seed": 0, )" + words + "}"));
    EXPECT_EQ(recipe_in(model, "x"), recipe) << words;
  }
}

TEST_F(JsonModel, ReadsInlineValuesAndFiles) {
  const Model nested = load(model_with_input(R"({"values": [[1, 2.5], [3, "inf"]]})"));
  EXPECT_EQ(type_in(nested, "x").shape, (Shape{2, 2}));
  EXPECT_EQ(values_in(nested, "x"), (std::vector<double>{1, 2.5, 3, HUGE_VAL}));

  const Model wide = load(model_with_input(R"({"values": 9007199254740993, "dtype": "int64"})"));
  EXPECT_EQ(read_integers(*wide.values.at(0)), Shape{9007199254740993});

  npy({DType::kFloat16, {2}}, 4);
  const Model file = load(model_with_input(R"({"file": "given.npy"})"));
  EXPECT_EQ(type_in(file, "x"), (TensorType{DType::kFloat16, {2}}));
  EXPECT_EQ(values_in(file, "x"), (std::vector<double>{4, 4}));
}

TEST_F(JsonModel, AcceptsWhatWindowsEditorsWrite) {
  const Model model = load("\xEF\xBB\xBF// note\r\n/* more */\r\n" + model_with_input(R"("2")"));
  EXPECT_EQ(model.graph.layers.size(), 1U);
}

TEST_F(JsonModel, OptionsResizeAndReplaceSources) {
  EXPECT_EQ(type_in(load(kSmallModel, {.shapes = {{"x", {1, 3, 5, 6}}}}), "y").shape,
            (Shape{1, 4, 5, 6}));
  const Model model =
      load(kSmallModel, {.inputs = {{"x", npy({DType::kFloat64, {1, 3, 1, 1}}, 0.1)}}});
  EXPECT_EQ(values_in(model, "x"), std::vector<double>(3, 0.1F));
  ASSERT_EQ(model.notes.size(), 1U);
  EXPECT_TRUE(testing::mentions(model.notes[0].detail, {"'x'", "float64", "float32"}));
}

TEST_F(JsonModel, ExplainsBadOptions) {
  const auto refuses = [&](const ModelOptions& options, std::string_view words) {
    return fails_with([&] { load(kSmallModel, options); }, {words});
  };
  const std::filesystem::path five = npy({DType::kFloat32, {5}}, 0.5);
  EXPECT_TRUE(refuses({.inputs = {{"image", five}}}, "expected one of: x, a.w, a.b"));
  EXPECT_TRUE(refuses({.inputs = {{"a.b", five}}}, "must have the shape 4, but its file has 5"));
  EXPECT_TRUE(refuses({.inputs = {{"x", five}}}, "must have 4 dimensions"));
  EXPECT_TRUE(refuses({.inputs = {{"x", five}}, .shapes = {{"x", {6}}}}, "--input file has 5"));
  EXPECT_TRUE(refuses({.shapes = {{"a.w", {1}}}}, "no input 'a.w'"));
  EXPECT_TRUE(refuses({.shapes = {{"x", {1, 2, 8, 8}}}}, "'a'"));
  const std::string integers = model_with_input(R"({"values": [1], "dtype": "int32"})");
  EXPECT_TRUE(fails_with([&] { load(integers, {.inputs = {{"x", five}}}); }, {"would change"}));
  EXPECT_TRUE(fails_with([&] { load(integers, {.shapes = {{"x", {2}}}}); }, {"use --input"}));
}

TEST_F(JsonModel, ExplainsMistakes) {
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"{\n\"layers\": [}", "line 2"},
      {"[]", "the top level must be an object"},
      {std::string(100, '['), "nested"},
      {R"({"layer": []})", "did you mean 'layers'"},
      {R"({"layers": []})", "no layers"},
      {model_with_input(R"({"shape": "2", "shape": "3"})"), "inputs.x has the key \"shape\" twice"},
      {model_with_input(R"({"shape": "2", "nromal": [0, 1]})"), "did you mean 'normal'"},
      {model_with_input(R"({"shape": "2", "dtype": "float"})"), "is not a dtype"},
      {model_with_input(R"({"shape": "2", "constant": 1, "ramp": [0, 1]})"), "has both"},
      {model_with_input(R"({"shape": "2", "uniform": [1, 1]})"), "the first below the second"},
      {model_with_input(R"({"shape": "2", "dtype": "int8", "integers": [0, 200]})"), "int8"},
      {model_with_input(R"({"shape": "2", "dtype": "int8"})"), "needs \"integers\""},
      {model_with_input(R"({"shape": [-1]})"), "inputs.x.shape"},
      {model_with_input(R"({"normal": [0, 1]})"), "needs a \"shape\""},
      {model_with_input(R"({"values": [[1, 2], [3]]})"), "values[1] must have 2 items"},
      {model_with_input(R"({"values": [1, 2], "shape": "3"})"), "does not fill"},
      {model_with_input(R"({"values": [1.5], "dtype": "int32"})"), "int32 cannot hold"},
      {model_with_input(R"({"file": "absent.npy"})"), "absent.npy"},
      {model_with_layers(R"({"op": "mamba"}, {"op": "rleu"}, {"op": "mamba"})"),
       "mamba (2 layers), rleu (1 layer; did you mean 'relu'?)"},
      {model_with_layers(R"({"op": "relu", "input": "x"})"), "did you mean \"inputs\""},
      {model_with_layers(R"({"op": "softmax", "axes": 1})"), "axes"},
      {model_with_layers(R"({"op": "relu"}, {"op": "neg", "inputs": "relu0"})"), "'relu0_out'"},
      {model_with_layers(R"({"op": "relu", "outputs": "x"})"), "'x' twice"},
      {model_with_layers(R"({"op": "relu", "outputs": ["a", "b"]})"), "names 2 outputs"},
      {model_with_layers(R"({"op": "neg", "name": "a"}, {"op": "neg", "name": "a"})"),
       "two layers"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(fails_with([&] { load(bad.first); }, {bad.second}));
}

TEST(ParseShape, TakesWhatPeopleTypeAndPaste) {
  EXPECT_EQ(parse_shape("16x3x224x224"), (Shape{16, 3, 224, 224}));
  EXPECT_EQ(parse_shape("2,0"), (Shape{2, 0}));
  EXPECT_EQ(parse_shape("scalar"), Shape{});
  for (const char* pasted : {"16,3", "(16, 3)", "[16, 3]", " 16 x 3 ", "16X3", "16×3", "(16,3,)"}) {
    EXPECT_EQ(parse_shape(pasted), (Shape{16, 3})) << pasted;
  }
  for (const char* bad :
       {"", "(2", "(2]", "[]", "2,", "2x", "x2", "2x-1", "1.5", "2 3", "99999999999999999999"}) {
    EXPECT_TRUE(fails_with([&] { parse_shape(bad); }, {"is not a shape"})) << bad;
  }
}

TEST(ValidUtf8, EscapesOnlyWhatIsInvalid) {
  EXPECT_EQ(valid_utf8("é/層:😀"), "é/層:😀");
  EXPECT_EQ(valid_utf8("\xFF.\xC0\x80.\xED\xA0\x80.\xE5\xB1"),
            R"(\xff.\xc0\x80.\xed\xa0\x80.\xe5\xb1)");
}

}  // namespace
}  // namespace firstdiff
