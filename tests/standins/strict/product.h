// The matrix product behind the strict cuBLAS and cuBLASLt.
#pragma once

#include "tests/standins/strict/strict.h"

namespace standin::blas {

constexpr int kInvalidValue = 7;
constexpr int kArchMismatch = 8;
constexpr int kNotSupported = 15;

enum DataType { kR32F = 0, kR64F = 1, kR16F = 2, kR16BF = 14 };
enum ComputeType { kCompute32F = 68, kCompute64F = 70, kComputeTf32 = 77 };

inline bool knows_type(int type) {
  return type == kR32F || type == kR64F || type == kR16F ||
         (type == kR16BF && kRelease.major >= 11);
}

inline DType dtype_of(int type) {
  if (type == kR16BF) return DType::kBFloat16;
  if (type == kR16F) return DType::kFloat16;
  return type == kR64F ? DType::kFloat64 : DType::kFloat32;
}

struct Matrix {
  int type = kR32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int64_t batch_stride = 0;
  bool by_rows = false;

  [[nodiscard]] Matrix transposed(bool wanted) const {
    return wanted ? Matrix{type, columns, rows, leading, batch_stride, !by_rows} : *this;
  }
  [[nodiscard]] bool is_valid() const {
    return knows_type(type) && rows > 0 && columns > 0 && leading >= (by_rows ? columns : rows);
  }
  [[nodiscard]] int64_t at(int64_t item, int64_t row, int64_t column) const {
    return item * batch_stride + (by_rows ? row * leading + column : column * leading + row);
  }
};

/// d = alpha * a @ b + beta * c + bias, with a and b already transposed.
struct Product {
  Matrix a;
  Matrix b;
  Matrix c;
  Matrix d;
  int batch = 1;
  int compute = kCompute32F;
  firstdiff::FloatFormat operands{};  ///< What the math mode rounds them to.

  [[nodiscard]] int check() const {
    STANDIN_REQUIRE(a.is_valid() && b.is_valid() && c.is_valid() && d.is_valid(), kInvalidValue);
    STANDIN_REQUIRE(a.columns == b.rows && a.rows == d.rows && b.columns == d.columns,
                    kInvalidValue);
    STANDIN_REQUIRE(c.rows == d.rows && c.columns == d.columns && batch > 0, kInvalidValue);
    STANDIN_REQUIRE(a.type == b.type && c.type == d.type, kNotSupported);
    STANDIN_REQUIRE(d.type == a.type || (d.type == kR32F && a.type != kR64F), kNotSupported);
    STANDIN_REQUIRE(compute == (a.type == kR64F ? kCompute64F : kCompute32F) ||
                        (compute == kComputeTf32 && a.type == kR32F),
                    kNotSupported);
    return 0;
  }

  void run(const void* alpha, const void* a_data, const void* b_data, const void* beta,
           const void* c_data, const void* bias, void* d_data) const {
    const DType in = dtype_of(a.type);
    const DType out = dtype_of(d.type);
    const auto format = compute == kComputeTf32 ? firstdiff::tf32_format() : operands;
    const int64_t terms = a.columns - setting("FIRSTDIFF_STANDIN_SHORT_SUMS");
    for (int64_t index = 0; index < batch * d.rows * d.columns; ++index) {
      const int64_t item = index / (d.rows * d.columns);
      const int64_t row = index / d.columns % d.rows;
      const int64_t column = index % d.columns;
      double sum = 0;
      for (int64_t k = 0; k < terms; ++k) {
        sum += round_to(format, load(a_data, in, a.at(item, row, k))) *
               round_to(format, load(b_data, in, b.at(item, k, column)));
      }
      sum *= factor(alpha, in);
      if (factor(beta, in) != 0)
        sum += factor(beta, in) * load(c_data, out, c.at(item, row, column));
      if (bias != nullptr) sum += load(bias, out, row);
      store_result(d_data, out, d.at(item, row, column), sum);
    }
  }
};

}  // namespace standin::blas
