// Gathers the views whose summaries will be needed, so that a GPU makes them all in one launch.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "kernels/core/device.h"

namespace firstdiff::live {

/// A view, and the device in whose memory it lies.
struct PlacedView {
  Device* device = nullptr;
  View view;
};

/// The memory must not change between want() and the next of() or complete().
class Summaries {
 public:
  /// Contiguous views of the same bytes share one summary, so ask first for those whose kinds or
  /// sample are needed.
  void want(const PlacedView& placed, bool with_sample = false) { entry_for(placed, with_sample); }
  const ViewSummary& of(const PlacedView& placed, bool with_sample = false);
  void complete();

  /// From now on complete() also does that for `other`, whose memory must be ready.
  void complete_with(Summaries& other) { companion_ = &other; }

 private:
  struct Entry {
    PlacedView placed;
    bool with_sample = false;
    std::optional<ViewSummary> summary;
  };

  Entry& entry_for(const PlacedView& placed, bool with_sample);

  std::deque<Entry> entries_;
  std::multimap<const void*, Entry*> by_address_;
  Summaries* companion_ = nullptr;
};

}  // namespace firstdiff::live
