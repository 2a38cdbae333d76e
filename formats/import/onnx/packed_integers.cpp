#include "formats/import/onnx/packed_integers.h"

namespace firstdiff {
namespace {

class UnpackedIntegers final : public Array {
 public:
  UnpackedIntegers(ArrayPtr bytes, TensorType type, int64_t bits)
      : Array(std::move(type)), bytes_(std::move(bytes)), bits_(bits) {}

  void read(int64_t offset, std::span<std::byte> out) const override {
    const int64_t each = 8 / bits_;
    const int64_t first = offset / each;
    std::vector<std::byte> packed(
        static_cast<size_t>((offset + std::ssize(out) + each - 1) / each - first));
    bytes_->read(first, packed);
    const unsigned codes = 1U << static_cast<unsigned>(bits_);
    const bool is_signed = type().dtype == DType::kInt8;
    for (int64_t at = offset; std::byte & value : out) {
      const auto shift = static_cast<unsigned>(at % each * bits_);
      const unsigned code = (std::to_integer<unsigned>(packed[at / each - first]) >> shift) % codes;
      value = static_cast<std::byte>(is_signed && code >= codes / 2 ? code + 256 - codes : code);
      ++at;
    }
  }

  void release() const override { bytes_->release(); }

 private:
  ArrayPtr bytes_;
  int64_t bits_;
};

}  // namespace

TensorType PackedIntegers::storage(const Shape& shape) const {
  const int64_t count = element_count(shape);
  const int64_t each = 8 / bits;
  return {DType::kUInt8, {count / each + (count % each == 0 ? 0 : 1)}};
}

ArrayPtr PackedIntegers::unpacked(ArrayPtr bytes, const Shape& shape) const {
  return std::make_shared<UnpackedIntegers>(std::move(bytes), TensorType{dtype, shape}, bits);
}

std::optional<PackedIntegers> packed_integers(int64_t code) {
  switch (code) {
    case 21: return PackedIntegers{4, DType::kUInt8};
    case 22: return PackedIntegers{4, DType::kInt8};
    case 25: return PackedIntegers{2, DType::kUInt8};
    case 26: return PackedIntegers{2, DType::kInt8};
    default: return std::nullopt;
  }
}

}  // namespace firstdiff
