// A compiled region with fewer nodes, which python/firstdiff/replay/region_cutting.py finds.
#pragma once

#include <optional>

#include "base/process.h"
#include "formats/import/model/model.h"
#include "kernels/core/backend.h"

namespace firstdiff::pytorch {

inline bool is_compiled_region(const Layer& layer) {
  return layer.call.starts_with("region::compiled");
}

struct RegionCut {
  Model model;  ///< It has one layer.
  int64_t nodes_before = 0;
  int64_t nodes = 0;
  int64_t runs = 0;
};

/// What a back end that runs PyTorch also is.
class RegionCutter {
 public:
  RegionCutter() = default;
  RegionCutter(const RegionCutter&) = delete;
  RegionCutter& operator=(const RegionCutter&) = delete;
  virtual ~RegionCutter() = default;

  /// Empty if the region is not wrong once its operands have memory of their own.
  virtual std::optional<RegionCut> cut_region(const Call& call) = 0;
};

/// Reads Python's answer about this layer.
std::optional<RegionCut> receive_region_cut(Channel& channel, const Layer& whole);

}  // namespace firstdiff::pytorch
