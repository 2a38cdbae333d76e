#include "capture/record/tensor_writer.h"

#include <algorithm>

#include "base/profile.h"
#include "formats/bundle/patch.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {
namespace {

std::vector<std::byte> read_sample(const Packed& values) {
  // A download costs about as much as moving this many bytes, so nearby elements share one.
  constexpr int64_t kWindow = 256 << 10;
  const int64_t size = size_of(values.type().dtype);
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
  return sample;
}

}  // namespace

TensorWriter::TensorWriter(BundleWriter& writer, Transfer& transfer)
    : write_([&](const std::string& label, const Packed& values, const std::string& base) {
        return writer.write(label, values.type(), transfer.chunks_of(values), base);
      }) {}

TensorRecord TensorWriter::keep(const std::string& name, const Packed& values,
                                std::vector<uint64_t> digests, Stored wanted) {
  const Timed timed("storing tensors");
  const TensorType& type = values.type();
  if (wanted == Stored::kNothing) return {std::move(digests), wanted, ""};
  const std::pair key(combined_digest(type, digests), type.shape);
  if (!datasets_.contains(key)) {
    if (wanted == Stored::kSample && element_count(type.shape) > kSampleSize) {
      return keep_sample(name, type, {std::move(digests), 0, read_sample(values)});
    }
    datasets_[key] = write_(name, values, "");
  }
  return {std::move(digests), Stored::kAll, datasets_[key]};
}

TensorRecord TensorWriter::keep_sample(const std::string& name, const TensorType& type,
                                       ViewSummary summary) {
  const bool is_whole = element_count(type.shape) <= kSampleSize;
  const Packed sample(cpu_device(),
                      contiguous_view(summary.sample.data(),
                                      is_whole ? type : TensorType{type.dtype, {kSampleSize}}));
  if (is_whole) return keep(name, sample, std::move(summary.digests), Stored::kAll);
  const auto known = datasets_.find({combined_digest(type, summary.digests), type.shape});
  if (known != datasets_.end()) return {std::move(summary.digests), Stored::kAll, known->second};
  return {std::move(summary.digests), Stored::kSample, write_(name + " (sample)", sample, "")};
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
  auto patch = patch_between({before.data(), size}, {values.data(), size},
                             std::min(values.bytes() / 4, kMaxPatchedBytes - earlier.bytes));
  if (!patch) return;
  const Packed words(cpu_device(),
                     contiguous_view(patch->data(), {DType::kUInt64, {std::ssize(*patch)}}));
  const std::string dataset = write_(name + " (patch)", words, base->second);
  patches_[dataset] = {earlier.count + 1, earlier.bytes + words.bytes()};
  datasets_[key] = dataset;
}

}  // namespace firstdiff
