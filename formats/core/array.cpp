#include "formats/core/array.h"

#include <algorithm>

#include "base/error.h"
#include "formats/core/array_search.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

uint64_t convert_bits(DType from, DType to, uint64_t bits) {
  if (is_float(from) || is_float(to) || to == DType::kBool) return encode(to, decode(from, bits));
  return static_cast<uint64_t>(decode_integer(from, bits));
}

class MemoryArray final : public Array {
 public:
  MemoryArray(TensorType type, std::vector<std::byte> bytes)
      : Array(std::move(type)), bytes_(std::move(bytes)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < 0 || offset + std::ssize(out) > std::ssize(bytes_)) {
      fail("read of {} bytes at {} from an array of {}", out.size(), offset, bytes_.size());
    }
    std::copy_n(bytes_.begin() + offset, out.size(), out.begin());
  }

 private:
  std::vector<std::byte> bytes_;
};

class ConvertedArray final : public Array {
 public:
  ConvertedArray(ArrayPtr source, DType dtype)
      : Array({dtype, source->type().shape}), source_(std::move(source)) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    const DType from = source_->type().dtype;
    const DType to = type().dtype;
    const int64_t count = std::ssize(out) / size_of(to);
    std::vector<std::byte> raw(static_cast<size_t>(count * size_of(from)));
    source_->read(offset / size_of(to) * size_of(from), raw);
    for (int64_t i = 0; i < count; ++i) {
      store_bits(out.data(), to, i, convert_bits(from, to, load_bits(raw.data(), from, i)));
    }
  }

  void release() const override { source_->release(); }

 private:
  ArrayPtr source_;
};

template <class Value>
ArrayPtr array_of(TensorType type, std::span<const Value> values, DType from) {
  std::vector<std::byte> bytes(values.size() * static_cast<size_t>(size_of(type.dtype)));
  for (int64_t i = 0; const Value value : values) {
    store_bits(bytes.data(), type.dtype, i++,
               convert_bits(from, type.dtype, __builtin_bit_cast(uint64_t, value)));
  }
  return array_from_bytes(std::move(type), std::move(bytes));
}

template <class Value>
std::vector<Value> read_as(const Array& array, DType to) {
  const DType from = array.type().dtype;
  const std::vector<std::byte> bytes = read_bytes(array);
  std::vector<Value> values(bytes.size() / static_cast<size_t>(size_of(from)));
  for (int64_t i = 0; Value & value : values) {
    value = __builtin_bit_cast(Value, convert_bits(from, to, load_bits(bytes.data(), from, i++)));
  }
  return values;
}

}  // namespace

ArrayPtr array_from_bytes(TensorType type, std::vector<std::byte> bytes) {
  if (std::ssize(bytes) != byte_count(type)) {
    fail("a {} array needs {} bytes, but {} were given", type_text(type), byte_count(type),
         bytes.size());
  }
  return std::make_shared<MemoryArray>(std::move(type), std::move(bytes));
}

ArrayPtr array_from_values(TensorType type, std::span<const double> values) {
  return array_of(std::move(type), values, DType::kFloat64);
}

ArrayPtr array_from_integers(TensorType type, std::span<const int64_t> values) {
  return array_of(std::move(type), values, DType::kInt64);
}

ArrayPtr converted(ArrayPtr array, DType dtype) {
  if (array->type().dtype == dtype) return array;
  return std::make_shared<ConvertedArray>(std::move(array), dtype);
}

bool fits_exactly(const Array& array, DType dtype) {
  const DType from = array.type().dtype;
  if (from == dtype) return true;
  return !find_element(array, [&](uint64_t bits) {
    const double before = decode(from, bits);
    const uint64_t changed = convert_bits(from, dtype, bits);
    const double after = decode(dtype, changed);
    // A double cannot tell large integers apart.
    if (is_float(dtype) && !holds_every_value(DType::kFloat64, from) &&
        convert_bits(dtype, from, changed) != bits)
      return true;
    return before != after && !(is_nan(before) && is_nan(after));
  });
}

std::vector<std::byte> read_bytes(const Array& array) {
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(array.type())));
  array.read(0, bytes);
  return bytes;
}

std::vector<double> read_values(const Array& array) {
  return read_as<double>(array, DType::kFloat64);
}

std::vector<int64_t> read_integers(const Array& array) {
  return read_as<int64_t>(array, DType::kInt64);
}

double read_value(const Array& array, int64_t position) {
  const DType dtype = array.type().dtype;
  uint64_t bits = 0;
  array.read(
      position * size_of(dtype),
      std::as_writable_bytes(std::span(&bits, 1)).first(static_cast<size_t>(size_of(dtype))));
  return decode(dtype, bits);
}

}  // namespace firstdiff
