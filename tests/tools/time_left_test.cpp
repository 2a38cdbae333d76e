#include "tools/common/time_left.h"

#include <gtest/gtest.h>

namespace firstdiff {
namespace {

TEST(TimeLeft, GoesByWorkAndNotByCount) {
  const std::vector<double> work{10, 80, 10};
  TimeLeft left;
  EXPECT_FALSE(left.at(100, -1, work));
  EXPECT_FALSE(left.at(105, 0, work));
  EXPECT_NEAR(left.at(110, 1, work).value(), 45, 1e-9);
  EXPECT_NEAR(left.at(120, 1, work).value(), 35, 1e-9);
  EXPECT_NEAR(left.at(150, 2, work).value(), 5, 1e-9);
  EXPECT_GT(left.at(500, 2, work).value(), 0);
  EXPECT_FALSE(left.at(501, 0, work)) << "a second pass has a pace of its own";
}

TEST(TimeLeft, ASlowStartIsNoPace) {
  const std::vector<double> work{1, 1000};
  TimeLeft left;
  EXPECT_FALSE(left.at(0, 0, work));
  EXPECT_FALSE(left.at(30, 1, work));
}

TEST(TimeLeft, IsSaidInAFittingUnit) {
  EXPECT_EQ(time_left_text(0.2), "about 1 s left");
  EXPECT_EQ(time_left_text(190), "about 3 min left");
  EXPECT_EQ(time_left_text(9000), "about 2.5 h left");
}

}  // namespace
}  // namespace firstdiff
