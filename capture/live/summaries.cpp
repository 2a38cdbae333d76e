#include "capture/live/summaries.h"

#include "base/profile.h"
#include "kernels/core/views.h"

namespace firstdiff::live {
namespace {

bool has_same_bytes(const View& a, const View& b) {
  if (is_contiguous(a) && is_contiguous(b)) return reach_of(a) == reach_of(b);
  return a.dtype == b.dtype && a.rank == b.rank && a.shape == b.shape && a.strides == b.strides;
}

}  // namespace

Summaries::Entry& Summaries::entry_for(const PlacedView& placed, bool with_sample) {
  for (auto [at, end] = by_address_.equal_range(placed.view.data); at != end; ++at) {
    Entry& known = *at->second;
    const bool serves =
        !with_sample || (known.with_sample && known.placed.view.dtype == placed.view.dtype);
    if (serves && known.placed.device == placed.device &&
        has_same_bytes(known.placed.view, placed.view))
      return known;
  }
  entries_.push_back({placed, with_sample});
  return *by_address_.emplace(placed.view.data, &entries_.back())->second;
}

const ViewSummary& Summaries::of(const PlacedView& placed, bool with_sample) {
  const Entry& entry = entry_for(placed, with_sample);
  if (!entry.summary) complete();
  return entry.summary.value();
}

void Summaries::complete() {
  const Timed timed("digesting operands");
  std::map<Device*, std::vector<Entry*>> waiting;
  for (Summaries* each = this; each != nullptr; each = each->companion_) {
    for (Entry& entry : each->entries_) {
      if (!entry.summary) waiting[entry.placed.device].push_back(&entry);
    }
  }
  for (const auto& [device, entries] : waiting) {
    std::vector<SummaryRequest> requests;
    for (const Entry* entry : entries) requests.push_back({entry->placed.view, entry->with_sample});
    std::vector<ViewSummary> summaries = device->summarize(requests);
    for (size_t i = 0; i < entries.size(); ++i) entries[i]->summary = std::move(summaries[i]);
  }
}

}  // namespace firstdiff::live
