// Maps an output's errors against the bounds by which it was judged. No verdict comes from here.
#pragma once

#include <deque>
#include <span>

#include "kernels/referee/evidence/recomputer.h"
#include "kernels/referee/judging/explanation_search.h"
#include "kernels/referee/judging/picture.h"

namespace firstdiff {

/// Whether the referee has a float64 result of its own for the layer.
bool can_picture_errors(const Layer& layer);

/// The output must be neither empty nor undefined. Any call may throw UnconfirmedScan.
class ErrorPictureBuilder {
 public:
  /// Scans the output as judge() does. The call's layer and memory must outlive it.
  ErrorPictureBuilder(Device& device, const Call& whole, Method method, int64_t output);

  /// The worst of the failing elements, or else the noisiest.
  RatedElement worst() { return rate(worst_position()); }

  /// The failures and the histogram come from a scan of every element on the device. The ratios
  /// come from the CPU, which starts with one failing element of each cell.
  ErrorPicture picture(const Grid& grid, std::span<const int64_t> positions);

 private:
  [[nodiscard]] int64_t count() const { return call_.outputs[output_].count(); }
  [[nodiscard]] int64_t worst_position() const;
  RatedElement rate(int64_t position);
  /// Fills `failing`, and returns the first failing position of each cell that has one.
  std::vector<int64_t> map_failures(const Grid& grid, std::vector<int64_t>& failing);

  Device& device_;
  Call call_;
  int output_;
  std::deque<Plan> plans_;  ///< The layer's plan, then those of its parts. The last is judged.
  AppliedBounds bounds_;
  std::optional<Recomputer> recomputer_;
};

}  // namespace firstdiff
