#include "formats/bundle/patch.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/error.h"

namespace firstdiff {
namespace {

constexpr int64_t kPatchWordBytes = sizeof(uint64_t);

class PatchedArray final : public Array {
 public:
  PatchedArray(ArrayPtr base, std::vector<ArrayPtr> patches)
      : Array(base->type()), base_(std::move(base)), patches_(std::move(patches)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    base_->read(offset, out);
    const std::shared_ptr<const Changes> all = changes();
    const int64_t end = offset + std::ssize(out);
    for (auto at = std::ranges::upper_bound(*all, offset - kPatchWordBytes, {}, &Change::start);
         at != all->end() && at->start < end; ++at) {
      const int64_t first = std::max(at->start, offset);
      std::copy_n(std::as_bytes(std::span(&at->bits, 1)).begin() + (first - at->start),
                  std::min(at->start + kPatchWordBytes, end) - first,
                  out.begin() + (first - offset));
    }
  }

  void release() const override {
    base_->release();
    const std::lock_guard lock(mutex_);
    changes_.reset();
  }

 private:
  struct Change {
    int64_t start = 0;  ///< In bytes.
    uint64_t bits = 0;
  };
  using Changes = std::vector<Change>;

  /// The changes are sorted by their starts, and those with the same start from oldest to newest.
  std::shared_ptr<const Changes> changes() const {
    const std::lock_guard lock(mutex_);
    if (changes_) return changes_;
    const auto limit =
        static_cast<uint64_t>((byte_count(type()) + kPatchWordBytes - 1) / kPatchWordBytes);
    Changes all;
    for (const ArrayPtr& patch : patches_) {
      std::vector<uint64_t> words(static_cast<size_t>(element_count(patch->type().shape)));
      patch->read(0, std::as_writable_bytes(std::span(words)));
      patch->release();
      const size_t count = words.size() / 2;
      for (size_t i = 0; i < count; ++i) {
        if (words[i] >= limit) fail("the bundle is damaged: a patch lies outside its tensor");
        all.push_back({static_cast<int64_t>(words[i]) * kPatchWordBytes, words[count + i]});
      }
    }
    std::ranges::stable_sort(all, {}, &Change::start);
    return changes_ = std::make_shared<const Changes>(std::move(all));
  }

  ArrayPtr base_;
  std::vector<ArrayPtr> patches_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Changes> changes_;
};

}  // namespace

std::optional<std::vector<uint64_t>> patch_between(std::span<const std::byte> before,
                                                   std::span<const std::byte> after,
                                                   int64_t most_bytes) {
  constexpr int64_t kBlockBytes = 4096;
  const auto differ = [&](int64_t at, int64_t size) {
    return std::memcmp(&before[at], &after[at], std::min(size, std::ssize(after) - at)) != 0;
  };
  // Most operators that work in place change everything, which a sample shows at once.
  constexpr int64_t kSampledWords = 1024;
  const int64_t step = std::ssize(after) / kPatchWordBytes / kSampledWords | 1;
  int64_t changed = 0;
  for (int64_t at = 0; at < std::ssize(after); at += step * kPatchWordBytes)
    changed += differ(at, kPatchWordBytes) ? step : 0;
  if (kPatchWordBytes * changed > most_bytes) return std::nullopt;

  std::vector<uint64_t> words;
  for (int64_t block = 0; block < std::ssize(after); block += kBlockBytes) {
    if (!differ(block, kBlockBytes)) continue;
    const int64_t end = std::min(block + kBlockBytes, std::ssize(after));
    for (int64_t at = block; at < end; at += kPatchWordBytes) {
      if (differ(at, kPatchWordBytes)) words.push_back(at / kPatchWordBytes);
    }
    if (2 * kPatchWordBytes * std::ssize(words) > most_bytes) return std::nullopt;
  }
  const size_t count = words.size();
  words.resize(2 * count);
  for (size_t i = 0; i < count; ++i) {
    const auto at = static_cast<int64_t>(words[i]) * kPatchWordBytes;
    std::memcpy(&words[count + i], &after[at], std::min(kPatchWordBytes, std::ssize(after) - at));
  }
  return words;
}

ArrayPtr patched(ArrayPtr base, std::vector<ArrayPtr> patches) {
  if (patches.empty()) return base;
  return std::make_shared<PatchedArray>(std::move(base), std::move(patches));
}

}  // namespace firstdiff
