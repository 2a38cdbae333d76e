#include "kernels/referee/corners.h"

#include <algorithm>

#include "kernels/invocation.h"

namespace firstdiff {
namespace {

constexpr int64_t kTileSide = 9;
constexpr int64_t kTileMiddle = 3;

/// Pairs of a tile's corner, its first and its last by turns, and its middle.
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

}  // namespace

bool errors_show_corners(Probe& probe, const View& result, int output) {
  if (result.rank != 4 || std::min(result.shape[2], result.shape[3]) <= kTileMiddle) return false;
  const Arithmetic plain = plain_arithmetic(result.dtype);
  const std::vector<Probe::Result> sample = probe.at(corners_and_middles(result, output), plain);
  const auto excess = [&](size_t i) {
    const JudgedElement& element = sample[i].element;
    return std::max(0.0, magnitude(element.value - element.reference) -
                             plain.result.spacing(element.reference) / 2);
  };
  int64_t larger = 0;
  int64_t others = 0;
  for (size_t i = 0; i < sample.size(); i += 2) {
    if (excess(i) > 8 * excess(i + 1)) {
      ++larger;
    } else if (excess(i + 1) > 0) {
      ++others;
    }
  }
  return larger >= 8 && larger >= 3 * others;
}

}  // namespace firstdiff
