#include "capture/run/transfer.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "base/profile.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/upload.h"

namespace firstdiff {

void Transfer::allocate_staging() {
  if (!staging_ && !device_.memory().is_host()) {
    staging_ = device_.memory().allocate_staging(thread_count() * kChunkBytes);
  }
}

std::vector<uint64_t> Transfer::upload(const Array& from, std::byte* to,
                                       const std::vector<int64_t>& chunks) {
  const Timed timed("loading tensors");
  allocate_staging();
  const int64_t bytes = byte_count(from.type());
  std::vector<uint64_t> digests(chunks.size());
  parallel_for(std::ssize(chunks), [&](int64_t item, int slot) {
    const int64_t start = chunks[item] * kChunkBytes;
    const std::span piece(staging_ ? staging_.get() + slot * kChunkBytes : to + start,
                          static_cast<size_t>(std::min(kChunkBytes, bytes - start)));
    from.read(start, piece);
    digests[item] = digest_of_chunk(piece);
    if (staging_) device_.memory().upload(to + start, piece);
  });
  from.release();
  return digests;
}

template <class Fill>
std::vector<uint64_t> Transfer::load_through(const View& to, DType dtype, const Fill& fill) {
  const TensorType type{dtype, shape_of(to)};
  const bool direct = dtype == to.dtype && is_contiguous(to);
  const Buffer temporary = direct ? nullptr : device_.memory().allocate(byte_count(type));
  const View packed = contiguous_view(direct ? to.data : temporary.get(), type);
  std::vector<uint64_t> digests = fill(packed);
  if (!direct) device_.assign(to, packed);
  return digests;
}

std::vector<uint64_t> Transfer::load(const View& to, const Array& from) {
  return load_through(to, from.type().dtype, [&](const View& packed) {
    std::vector<int64_t> all(static_cast<size_t>(chunk_count(reach_of(packed))));
    std::iota(all.begin(), all.end(), 0);
    std::vector<uint64_t> digests = upload(from, static_cast<std::byte*>(packed.data), all);
    verify_upload(device_, packed.data, reach_of(packed), digests);
    return digests;
  });
}

std::vector<uint64_t> Transfer::load(const View& to, const Recipe& recipe, DType dtype) {
  return load_through(to, dtype, [&](const View& packed) {
    device_.generate(recipe, packed);
    return device_.digest(packed.data, reach_of(packed));
  });
}

ChunkSource Transfer::chunks_of(const Packed& packed) {
  allocate_staging();
  return [this, &packed](int64_t offset, int64_t size, int slot) -> std::span<const std::byte> {
    if (!staging_) return {packed.data() + offset, static_cast<size_t>(size)};
    const std::span piece(staging_.get() + slot * kChunkBytes, static_cast<size_t>(size));
    packed.read(offset, piece);
    return piece;
  };
}

std::vector<uint64_t> load_source(const Model& model, const Source& source, Transfer& transfer,
                                  const View& to) {
  return source.recipe ? transfer.load(to, *source.recipe, to.dtype)
                       : transfer.load(to, *model.values.at(source.tensor));
}

}  // namespace firstdiff
