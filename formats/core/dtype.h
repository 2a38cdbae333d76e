// Element types. Also compiled as GPU code, so it includes nothing heavy.
#pragma once

#include <array>
#include <cstdint>

namespace firstdiff {

enum class DType : int32_t {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt64,
  kUInt32,
  kUInt16,
  kUInt8,
  kBool,
};
constexpr auto enum_names(DType /*tag*/) {
  return std::array{"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16",
                    "int8",    "uint64",  "uint32",  "uint16",   "uint8", "bool"};
}

constexpr bool is_float(DType type) { return type <= DType::kBFloat16; }
constexpr bool is_signed_integer(DType type) { return !is_float(type) && type <= DType::kInt8; }

/// Bytes per element.
constexpr int64_t size_of(DType type) {
  switch (type) {
    case DType::kFloat64:
    case DType::kInt64:
    case DType::kUInt64: return 8;
    case DType::kFloat32:
    case DType::kInt32:
    case DType::kUInt32: return 4;
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kInt16:
    case DType::kUInt16: return 2;
    default: return 1;
  }
}

}  // namespace firstdiff
