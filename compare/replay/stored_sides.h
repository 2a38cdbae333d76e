// The stored outputs of two bundles' layers, taken in their order.
#pragma once

#include <deque>
#include <memory>

#include "compare/align/pairing.h"
#include "compare/replay/output_pair.h"

namespace firstdiff {

class DetailCollector;

class StoredSides {
 public:
  /// `details` may be null.
  StoredSides(const align::Both<const Bundle*>& bundles, const std::optional<Tolerance>& tolerance,
              DetailCollector* details);
  StoredSides(const StoredSides&) = delete;
  StoredSides& operator=(const StoredSides&) = delete;
  ~StoredSides();

  [[nodiscard]] const Bundle& bundle(size_t side) const { return *bundles_.at(side); }

  /// The outputs that both layers have in one shape. They last until the next call.
  std::vector<OutputPair> output_pairs(const align::Row& layers);

  /// Draws the HTML report's pictures of a row that has its verdict. Every layer must come here.
  void take_details(int64_t index, const LayerReport& row, const align::Row& layers,
                    const std::vector<OutputPair>& pairs, Notes& notes);

 private:
  class StoredLayers;

  align::Both<const Bundle*> bundles_;
  DetailCollector* details_;
  std::deque<BundleValues> open_;
  align::Both<std::unique_ptr<StoredLayers>> layers_;
};

}  // namespace firstdiff
