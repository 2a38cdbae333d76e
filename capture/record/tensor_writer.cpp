#include "capture/record/tensor_writer.h"

#include <algorithm>

#include "base/profile.h"
#include "formats/bundle/patch.h"

namespace firstdiff {

TensorRecord TensorWriter::keep(const std::string& name, const Packed& values,
                                std::vector<uint64_t> digests, Stored wanted) {
  const Timed timed("storing tensors");
  const TensorType& type = values.type();
  if (wanted == Stored::kNothing) return {std::move(digests), wanted, ""};
  const std::pair key(combined_digest(type, digests), type.shape);
  if (!datasets_.contains(key)) {
    if (wanted == Stored::kSample && element_count(type.shape) > kSampleSize) {
      return {std::move(digests), wanted, write_sample(name, values)};
    }
    datasets_[key] = writer_.write(name, type, transfer_.chunks_of(values));
  }
  return {std::move(digests), Stored::kAll, datasets_[key]};
}

void TensorWriter::keep_changes(const std::string& name, const Packed& values, uint64_t digest,
                                const Packed& before, uint64_t digest_before) {
  const Timed timed("storing tensors");
  const auto base = datasets_.find({digest_before, before.type().shape});
  const std::pair key(digest, values.type().shape);
  if (base == datasets_.end() || datasets_.contains(key)) return;
  const Patches earlier = patches_[base->second];
  if (earlier.count == kMaxPatches) return;
  const auto size = static_cast<size_t>(values.bytes());
  const auto patch = patch_between({before.data(), size}, {values.data(), size},
                                   std::min(values.bytes() / 4, kMaxPatchedBytes - earlier.bytes));
  if (!patch) return;
  const auto bytes = std::as_bytes(std::span(*patch));
  const std::string dataset = writer_.write(
      name + " (patch)", {DType::kUInt64, {std::ssize(*patch)}},
      [&](int64_t offset, int64_t count, int /*slot*/) { return bytes.subspan(offset, count); },
      base->second);
  patches_[dataset] = {earlier.count + 1, earlier.bytes + std::ssize(bytes)};
  datasets_[key] = dataset;
}

std::string TensorWriter::write_sample(const std::string& name, const Packed& values) {
  // A download costs about as much as moving this many bytes, so nearby elements share one.
  constexpr int64_t kWindow = 256 << 10;
  const DType dtype = values.type().dtype;
  const int64_t size = size_of(dtype);
  const int64_t count = element_count(values.type().shape);
  const int64_t window_size = values.bytes() / kSampleSize < kWindow / 4 ? kWindow : size;
  std::vector<std::byte> sample;
  std::vector<std::byte> window;
  int64_t start = 0;
  for (int64_t i = 0; i < kSampleSize; ++i) {
    const int64_t at = sample_position(i, count) * size;
    if (at >= start + std::ssize(window)) {
      start = at;
      window.resize(static_cast<size_t>(std::min(window_size, values.bytes() - start)));
      values.read(start, window);
    }
    sample.insert(sample.end(), window.begin() + (at - start),
                  window.begin() + (at - start + size));
  }
  return writer_.write(name + " (sample)",
                       *array_from_bytes({dtype, {kSampleSize}}, std::move(sample)));
}

}  // namespace firstdiff
