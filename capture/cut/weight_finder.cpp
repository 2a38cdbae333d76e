#include "capture/cut/weight_finder.h"

#include <algorithm>

#include "capture/run/host_values.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {
namespace {

/// Returns the file's own array where possible, because that can be read in pieces.
ArrayPtr in_layout(const ArrayPtr& array, const WeightFinder::Layout& layout) {
  if (array->type().shape == layout.type.shape && is_contiguous(layout.type.shape, layout.strides))
    return converted(array, layout.type.dtype);
  return lazy_array(layout.type, [array, layout] {
    std::vector<std::byte> bytes = read_bytes(*converted(array, layout.type.dtype));
    const View view = make_view(bytes.data() + layout.offset * size_of(layout.type.dtype),
                                layout.type, layout.strides);
    return array_from_bytes(layout.type, read_bytes(Packed(cpu_device(), view)));
  });
}

}  // namespace

std::vector<uint64_t> WeightFinder::Candidate::digests_in(const Layout& layout) {
  const std::lock_guard lock(mutex);
  if (layout.type != array->type() || !is_contiguous(layout.type.shape, layout.strides))
    return digests_of(*in_layout(array, layout));
  if (!digests) digests = digests_of(*array);
  return *digests;
}

void WeightFinder::add(ArrayPtr array, const std::string& name) {
  Candidate& added = arrays_.emplace_back(std::move(array), name);
  by_count_.emplace(element_count(added.array->type().shape), &added);
}

void WeightFinder::read_ahead() {
  if (reader_.joinable()) return;
  reader_ = std::jthread([this](const std::stop_token& stop) {
    for (auto it = arrays_.begin(); it != arrays_.end() && !stop.stop_requested(); ++it) {
      const TensorType& type = it->array->type();
      try {
        it->digests_in({type, contiguous_strides(type.shape)});
      } catch (const std::exception&) {
        return;  // find() meets the same error if it needs the array.
      }
    }
  });
}

ArrayPtr WeightFinder::find(const Tensor& weight, const Storage& storage,
                            const std::vector<uint64_t>& digests) {
  const int64_t count = element_count(weight.type.shape);
  const Shape plain = contiguous_strides(weight.type.shape);
  if (ArrayPtr found = find_view({weight.type, plain, 0, count}, digests, weight.name))
    return found;
  return find_view(
      {weight.type, weight.strides, weight.offset, storage.bytes / size_of(weight.type.dtype)},
      digests, weight.name);
}

ArrayPtr WeightFinder::find_view(const Layout& layout, const std::vector<uint64_t>& digests,
                                 const std::string& name) {
  const auto [known, is_new] = hashed_.try_emplace(
      {layout.type.dtype, layout.type.shape, layout.strides, layout.offset, layout.count});
  auto& [waiting, by_digests] = known->second;
  const auto [first, end] = by_count_.equal_range(layout.count);
  for (auto entry = first; is_new && entry != end; ++entry) {
    const TensorType& type = entry->second->array->type();
    if (is_float(type.dtype) == is_float(layout.type.dtype))
      waiting.insert(type.shape == layout.type.shape ? waiting.end() : waiting.begin(),
                     entry->second);
  }
  std::stable_partition(waiting.begin(), waiting.end(),
                        [&](const Candidate* it) { return it->name != name; });
  for (; !by_digests.contains(digests) && !waiting.empty(); waiting.pop_back())
    by_digests[waiting.back()->digests_in(layout)] = waiting.back()->array;
  const auto found = by_digests.find(digests);
  return found == by_digests.end() ? nullptr : in_layout(found->second, layout);
}

}  // namespace firstdiff
