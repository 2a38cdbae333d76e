// Whether errors follow the shifts of narrowed operands, on samples that are made up.
#include "kernels/referee/evidence/narrowing_correlation.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace firstdiff {
namespace {

struct Mixture {
  double share = 0;   ///< Of each sum, that was narrowed.
  double noise = 0;   ///< Other errors, in units of the shifts.
  double common = 0;  ///< Added to every error and every shift.
  int repeats = 1;
};

NarrowingCorrelation correlation_for(const Mixture& mixture, int seed) {
  std::mt19937 random(seed);
  std::normal_distribution normal;
  std::vector<Recomputer::Result> sample;
  while (sample.size() < 768) {
    const double truth = 1000 * normal(random);
    const double part = std::sqrt(mixture.share) * normal(random) + mixture.common;
    const double rest = std::sqrt(1 - mixture.share) * normal(random);
    const double value = truth + part + mixture.noise * normal(random);
    const double allowed = 10 + std::abs(part + rest);  // As a probe gives it.
    sample.insert(sample.end(), mixture.repeats,
                  {.element = {.value = value, .reference = truth, .allowed = allowed},
                   .emulated = truth + part + rest});
  }
  return independent_correlation_of(sample);
}

int shown_of_100(const Mixture& mixture) {
  int shown = 0;
  for (int seed = 0; seed < 100; ++seed)
    shown += correlation_for(mixture, seed).shows_a_share() ? 1 : 0;
  return shown;
}

TEST(NarrowingCorrelation, ShowsAnEighthOfASum) {
  for (const double share : {0.125, 0.5, 1.0}) EXPECT_EQ(shown_of_100({share}), 100) << share;
}

TEST(NarrowingCorrelation, ShowsNothingInUnrelatedErrors) {
  for (const double noise : {0.01, 0.3, 1.5, 100.0})
    EXPECT_EQ(shown_of_100({.noise = noise}), 0) << noise;
}

TEST(NarrowingCorrelation, TakesNoEvidenceFromWhatElementsShare) {
  EXPECT_EQ(shown_of_100({.noise = 0.5, .repeats = 256}), 0);
  EXPECT_EQ(shown_of_100({.noise = 0.5, .common = 3}), 0);
}

TEST(NarrowingCorrelation, DoesNotLayLargeErrorsToNarrowing) { EXPECT_EQ(shown_of_100({1, 3}), 0); }

}  // namespace
}  // namespace firstdiff
