#include "formats/core/limits.h"

#include <gtest/gtest.h>

#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

TEST(JsonLimits, CountValuesButNotStringsOrComments) {
  const char* source = R"([1, {"a,[": "\",{"}, /* ,"[ */ 2 // ,"[
                         , 3])";
  EXPECT_NO_THROW(check_json_limits(source, "it", 6));
  EXPECT_TRUE(fails_with([&] { check_json_limits(source, "it", 5); }, {"more than 5 values"}));
}

TEST(JsonLimits, ANulEndsACommentAsItDoesForTheParser) {
  const std::string source = std::string("//") + '\0' + std::string(65, '[');
  EXPECT_TRUE(fails_with([&] { check_json_limits(source, "it", 100); }, {"nested more than 64"}));
}

TEST(JsonLimits, AQuoteInACommentHidesNoNesting) {
  for (const std::string comment : {"", "// \"\n", "// \"\r", "/* \" */", "/*/ \" */"}) {
    EXPECT_NO_THROW(check_json_limits(comment + std::string(64, '['), "it", 100));
    EXPECT_TRUE(fails_with([&] { check_json_limits(comment + std::string(65, '['), "it", 100); },
                           {"nested more than 64 deep"}))
        << comment;
  }
}

}  // namespace
}  // namespace firstdiff::testing
