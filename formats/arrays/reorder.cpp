#include "formats/arrays/reorder.h"

#include <algorithm>
#include <mutex>

// xtensor 0.26 moved its headers into folders.
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#else
#include <xtensor/xadapt.hpp>
#endif

namespace firstdiff {
namespace {

class ByteSwapped final : public Array {
 public:
  explicit ByteSwapped(ArrayPtr stored) : Array(stored->type()), stored_(std::move(stored)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    const int64_t size = size_of(type().dtype);
    const int64_t skipped = offset % size;
    const int64_t elements = (skipped + std::ssize(out) + size - 1) / size;
    std::vector<std::byte> whole(static_cast<size_t>(elements * size));
    stored_->read(offset - skipped, whole);
    for (auto element = whole.begin(); element != whole.end(); element += size) {
      std::reverse(element, element + size);
    }
    std::copy_n(whole.begin() + skipped, out.size(), out.begin());
  }

  void release() const override { stored_->release(); }

 private:
  ArrayPtr stored_;
};

// The bytes of an element are taken as a last axis, so that one instantiation serves every dtype.
ArrayPtr to_row_major(const Array& stored) {
  const std::vector<std::byte> bytes = read_bytes(stored);
  std::vector<size_t> shape;
  std::vector<std::ptrdiff_t> strides;
  const int64_t element = size_of(stored.type().dtype);
  for (int64_t stride = element; const int64_t size : stored.type().shape) {
    shape.push_back(static_cast<size_t>(size));
    strides.push_back(size == 1 ? 0 : stride);  // xtensor's convention for an axis of one.
    stride *= size;
  }
  shape.push_back(static_cast<size_t>(element));
  strides.push_back(element == 1 ? 0 : 1);
  const auto view = xt::adapt(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                              xt::no_ownership(), shape, strides);
  std::vector<std::byte> ordered(bytes.size());
  std::copy(view.cbegin<xt::layout_type::row_major>(), view.cend<xt::layout_type::row_major>(),
            reinterpret_cast<uint8_t*>(ordered.data()));
  return array_from_bytes(stored.type(), std::move(ordered));
}

class ColumnMajor final : public Array {
 public:
  explicit ColumnMajor(ArrayPtr stored) : Array(stored->type()), stored_(std::move(stored)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    ordered()->read(offset, out);
  }

  void release() const override {
    const std::scoped_lock lock(mutex_);
    ordered_.reset();
  }

 private:
  ArrayPtr ordered() const {
    const std::scoped_lock lock(mutex_);
    if (!ordered_) {
      ordered_ = to_row_major(*stored_);
      stored_->release();
    }
    return ordered_;
  }

  ArrayPtr stored_;
  mutable std::mutex mutex_;
  mutable ArrayPtr ordered_;
};

}  // namespace

ArrayPtr byte_swapped(ArrayPtr stored) { return std::make_shared<ByteSwapped>(std::move(stored)); }

ArrayPtr from_column_major(ArrayPtr stored) {
  const Shape& shape = stored->type().shape;
  if (shape.size() < 2 || element_count(shape) < 2) return stored;
  return std::make_shared<ColumnMajor>(std::move(stored));
}

}  // namespace firstdiff
