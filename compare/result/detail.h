// What the HTML report shows of a layer beyond its verdict, as plain data of bounded size.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/referee/judging/picture.h"

namespace firstdiff {

constexpr int64_t kMostFailingDetails = 24;  ///< Only the first failing layers are detailed.
constexpr int64_t kMostOtherDetails = 8;

/// One output on both sides, over all its elements.
struct DifferencePicture {
  std::vector<int64_t> differing;  ///< For each cell.
  std::vector<double> largest;     ///< For each cell; infinite if a value is not finite.
  int64_t lowest_octave = 0;
  std::vector<int64_t> octaves;  ///< Entry i counts differences from 2^(lowest_octave + i) on.
  int64_t nonfinite = 0;         ///< Differences that are NaN or infinite.
};

struct Neighbour {
  int64_t position = 0;
  std::optional<double> capture;  ///< Empty if that side's value is not known.
  std::optional<double> replay;
};

struct LayerDetail {
  int64_t output = 0;
  Grid grid;
  std::optional<ErrorPicture> capture;  ///< Empty without that side's values, or a referee.
  std::optional<ErrorPicture> replay;
  std::optional<DifferencePicture> difference;
  std::optional<int64_t> focus;  ///< The first bad, first differing or noisiest element.
  std::vector<Neighbour> neighbours;
};

/// What the HTML report draws for a layer. No verdict depends on it.
struct LayerView {
  /// The error over the allowed error, at that side's worst or noisiest element.
  std::optional<double> capture_ratio;
  std::optional<double> replay_ratio;
  std::optional<LayerDetail> detail;
  bool capped = false;  ///< It has no detail only because the limit was reached.
  std::string trouble;  ///< The error that kept something from being drawn.
};

}  // namespace firstdiff
