#include "capture/run/host_values.h"

#include <algorithm>
#include <mutex>

#include "base/parallel.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {
namespace {

class LazyArray final : public Array {
 public:
  LazyArray(TensorType type, std::function<ArrayPtr()> make)
      : Array(std::move(type)), make_(std::move(make)) {}

  void read(int64_t offset, std::span<std::byte> out) const override { made().read(offset, out); }

 private:
  const Array& made() const {
    const std::lock_guard lock(mutex_);
    if (!made_) made_ = make_();
    return *made_;
  }

  std::function<ArrayPtr()> make_;
  mutable std::mutex mutex_;
  mutable ArrayPtr made_;
};

}  // namespace

GraphMemory::SourceLoader model_sources(const Model& model, Transfer& transfer) {
  return [&](const Source& source, const View& to) { load_source(model, source, transfer, to); };
}

ArrayPtr first_layer_input(const Model& model, TensorId input) {
  if (const auto found = model.values.find(input); found != model.values.end())
    return found->second;
  const Tensor& wanted = model.graph.tensor(input);
  std::vector<const Source*> writes;
  for (const Source& source : model.graph.sources) {
    const Tensor& written = model.graph.tensor(source.tensor);
    if (written.storage == wanted.storage && written.version <= wanted.version)
      writes.push_back(&source);
  }
  std::ranges::sort(writes, {},
                    [&](const Source* it) { return model.graph.tensor(it->tensor).version; });
  const Buffer storage = cpu_device().memory().allocate(model.graph.storage(wanted.storage).bytes);
  const auto view = [&](const Tensor& tensor) {
    return make_view(storage.get() + tensor.offset * size_of(tensor.type.dtype), tensor.type,
                     tensor.strides);
  };
  Transfer transfer(cpu_device());
  for (const Source* source : writes)
    load_source(model, *source, transfer, view(model.graph.tensor(source->tensor)));
  return array_from_bytes(wanted.type, read_bytes(Packed(cpu_device(), view(wanted))));
}

ArrayPtr window_of(const ArrayPtr& array, const Shape& start, const Shape& shape) {
  const TensorType& whole = array->type();
  if (shape == whole.shape) return array;
  const TensorType type{whole.dtype, shape};
  const Shape strides = contiguous_strides(whole.shape);
  // The axes after `last` are whole, so one run of bytes covers them and the window of `last`.
  size_t last = shape.size() - 1;
  while (shape[last] == whole.shape[last]) --last;
  const int64_t run = shape[last] * strides[last] * size_of(type.dtype);
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
  for (int64_t at = 0; at < std::ssize(bytes); at += run) {
    const Shape index = coordinate(at / size_of(type.dtype), shape);
    int64_t from = 0;
    for (size_t axis = 0; axis <= last; ++axis) from += (start[axis] + index[axis]) * strides[axis];
    array->read(from * size_of(type.dtype), std::span(bytes).subspan(at, run));
  }
  array->release();
  return array_from_bytes(type, std::move(bytes));
}

ArrayPtr lazy_array(TensorType type, std::function<ArrayPtr()> make) {
  return std::make_shared<LazyArray>(std::move(type), std::move(make));
}

std::vector<uint64_t> digests_of(const Array& array) {
  const int64_t bytes = byte_count(array.type());
  std::vector<uint64_t> digests(static_cast<size_t>(chunk_count(bytes)));
  parallel_for(std::ssize(digests), [&](int64_t chunk, int /*slot*/) {
    thread_local std::vector<std::byte> room(kChunkBytes);
    const auto piece = std::span(room).first(std::min(kChunkBytes, bytes - chunk * kChunkBytes));
    array.read(chunk * kChunkBytes, piece);
    digests[chunk] = digest_of_chunk(piece);
  });
  array.release();
  return digests;
}

}  // namespace firstdiff
