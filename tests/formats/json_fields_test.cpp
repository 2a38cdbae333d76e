#include "formats/core/json_fields.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "formats/core/dtype.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

struct JsonExample {
  bool flag = false;
  int32_t count = 7;
  int64_t big = 0;
  uint64_t digest = 0;
  double real = 0;
  std::string word;
  std::filesystem::path path;
  DType dtype = DType::kFloat32;
  std::optional<int64_t> maybe;
  Attributes attributes;
  std::vector<JsonExample> children;

  bool operator==(const JsonExample&) const = default;
};

BOOST_DESCRIBE_STRUCT(JsonExample, (),
                      (flag, count, big, digest, real, word, path, dtype, maybe, attributes,
                       children))

JsonExample example_from(const std::string& source) {
  return from_json_value<JsonExample>(parse_json_text(source, "the text"));
}

JsonExample through_text(const JsonExample& value) {
  return example_from(to_json_value(value).dump());
}

TEST(JsonFields, RoundTripsEveryKindOfField) {
  const Attributes attributes{{"int", int64_t{1}},
                              {"float", 1.0},
                              {"string", "nan"},
                              {"ints", std::vector<int64_t>{}},
                              {"floats", std::vector<double>{}},
                              {"limits", std::vector<double>{-HUGE_VAL, 2}}};
  const JsonExample value{
      true,         -3, INT64_MIN,  UINT64_MAX - 1,          0.1, "é\"\n", "/a b",
      DType::kBool, 0,  attributes, {{}, {.big = INT64_MAX}}};
  EXPECT_TRUE(through_text(value) == value);
  EXPECT_EQ(to_json_value(value)["digest"], "fffffffffffffffe");
  EXPECT_EQ(to_json_value(value)["attributes"]["limits"].dump(), R"({"floats":["-inf",2.0]})");
}

TEST(JsonFields, KeepsEveryBitOfADouble) {
  for (const double real : {-0.0, 0x1p-1074, 0x1.fffffffffffffp1023, 1.0 / 3, 1e23, HUGE_VAL}) {
    EXPECT_EQ(std::bit_cast<uint64_t>(through_text({.real = real}).real),
              std::bit_cast<uint64_t>(real));
  }
  EXPECT_TRUE(std::isnan(through_text({.real = NAN}).real));
}

TEST(JsonFields, KeepsBytesThatAreNotUtf8) {
  // A stray byte, a cut character, an overlong form, a surrogate, and a point past U+10FFFF.
  for (const char* bytes : {"a\xff", "\xc3", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    const JsonExample value{.word = bytes, .path = bytes, .attributes = {{bytes, bytes}}};
    EXPECT_TRUE(through_text(value) == value);
  }
  EXPECT_TRUE(to_json_value(std::string("\xf0\x9f\x99\x82")).is_string());
}

TEST(JsonFields, ToleratesMissingAndUnknownKeys) {
  EXPECT_TRUE(example_from(R"({"big": 2, "later": []})") == JsonExample{.big = 2});
}

TEST(JsonFields, NamesTheFieldThatIsWrong) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"[]", "the document should be an object"},
      {"{", "the text is not valid JSON"},
      {R"({"real": 1e999})", "the text is not valid JSON"},
      {R"({"flag": 1})", "'flag' should be true or false, but is 1"},
      {R"({"count": 1.5})", "'count' should be an integer"},
      {R"({"count": 2147483648})", "to 2147483647"},
      {R"({"big": 9223372036854775808})", "'big' should be an integer from"},
      {R"({"digest": 5})", "hexadecimal"},
      {R"({"digest": "10000000000000000"})", "hexadecimal"},
      {R"({"digest": "1g"})", "hexadecimal"},
      {R"({"real": "1"})", "'real' should be a number"},
      {R"({"word": null})", "'word' should be a string"},
      {R"({"word": {"hex": "abc"}})", "'word.hex' should be pairs"},
      {R"({"dtype": "float"})", "one of float64, float32"},
      {R"({"children": {}})", "'children' should be a list"},
      {R"({"attributes": [1]})", "'attributes' should be an object"},
      {R"({"attributes": {"a": {"long": 1}}})", "'attributes.a' should be an object with one key"},
      {R"({"children": [{}, {"attributes": {"a": {"ints": [1, 2.0]}}}]})",
       "'children[1].attributes.a.ints[1]'"},
  };
  for (const auto& [source, words] : cases) {
    EXPECT_TRUE(fails_with([source = source] { example_from(source); }, {words}));
  }
}

TEST(JsonFields, BracketsInStringsAreNotNesting) {
  const JsonExample value{.word = "\\\"" + std::string(100, '[')};
  EXPECT_TRUE(through_text(value) == value);
}

}  // namespace
}  // namespace firstdiff::testing
