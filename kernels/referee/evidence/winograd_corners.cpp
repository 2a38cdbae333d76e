#include "kernels/referee/evidence/winograd_corners.h"

#include <algorithm>

#include "kernels/run/invocation.h"

namespace firstdiff {
namespace {

constexpr int64_t kTileSide = 9;
constexpr int64_t kTileMiddle = 3;

/// Two places for each sampled tile: a corner (the first or the last, by turns) and the middle.
std::vector<Place> corners_and_middles(const View& result, int output) {
  constexpr int64_t kPairs = 256;
  const int64_t height = result.shape[2];
  const int64_t width = result.shape[3];
  const int64_t rows = math::divide_up(height - kTileMiddle, kTileSide);
  const int64_t columns = math::divide_up(width - kTileMiddle, kTileSide);
  const int64_t tiles = result.shape[0] * result.shape[1] * rows * columns;
  std::vector<Place> places;
  for (const auto& [unused, tile] : spread_places(output, tiles, kPairs)) {
    const int64_t top = tile / columns % rows * kTileSide;
    const int64_t left = tile % columns * kTileSide;
    const int64_t start = (tile / columns / rows * height + top) * width + left;
    const bool last =
        places.size() % 4 != 0 && top + kTileSide <= height && left + kTileSide <= width;
    for (const int64_t step : {last ? kTileSide - 1 : 0, kTileMiddle})
      places.push_back({output, start + step * (width + 1)});
  }
  return places;
}

/// A sampled element's distance from a direct sum, beyond the output's own rounding.
struct Excess {
  double error = 0;
  double slack = 0;
};

Excess excess_of(const Recomputer::Result& sampled, const FloatFormat& result) {
  const JudgedElement& element = sampled.element;
  const double rounding = result.spacing(sampled.emulated) / 2;
  const double shift = magnitude(sampled.emulated - element.reference);
  return {std::max(0.0, magnitude(element.value - sampled.emulated) - rounding),
          std::max(0.0, element.allowed - shift - rounding)};
}

}  // namespace

bool errors_peak_at_corners(Recomputer& recomputer, const View& result, int output,
                            const Arithmetic& supposed) {
  if (result.rank != 4 || std::min(result.shape[2], result.shape[3]) <= kTileMiddle) return false;
  Arithmetic direct = plain_arithmetic(result.dtype);
  direct.narrowing = supposed.narrowing;
  const auto sample = recomputer.at(corners_and_middles(result, output), direct);
  int64_t larger = 0;
  int64_t others = 0;
  for (size_t i = 0; i < sample.size(); i += 2) {
    const Excess corner = excess_of(sample[i], direct.result);
    const Excess middle = excess_of(sample[i + 1], direct.result);
    // If the corner's terms are far larger than the middle's, any algorithm errs more there.
    if (corner.slack > 4 * middle.slack) continue;
    if (corner.error > 8 * middle.error) {
      ++larger;
    } else if (middle.error > 0) {
      ++others;
    }
  }
  return larger >= 8 && larger >= 3 * others;
}

}  // namespace firstdiff
