// The product of floats with weights that are packed codes of a few bits, with a scale for each
// block.
#include "kernels/ops/doubt.h"
#include "kernels/ops/quantization.h"
#include "kernels/reference/coded_product.h"

namespace firstdiff::ops::packed_matmul {

enum Input { kA, kCodes, kScales, kZeros, kBias };

/// How coarsely a kernel may round the first factor.
enum class Narrowest { kAsGiven, kFloat16, kBFloat16, kInt8 };

struct Activations {
  const Context& context;
  int64_t position;

  double next() { return context.value(kA, position++); }
};

struct Packing {
  int64_t bits = 4;
  int64_t block = 0;   ///< How many weights share a scale.
  int64_t blocks = 0;  ///< The blocks of one column.

  [[nodiscard]] int64_t bytes_for(int64_t codes) const { return math::divide_up(codes * bits, 8); }

  /// Code number `index` of those that begin at the byte `start`. The lowest bits come first.
  [[nodiscard]] double code(const Operand& bytes, int64_t start, int64_t index) const {
    const uint64_t byte = bytes.bits(bytes.at(start + index * bits / 8));
    return static_cast<double>(byte >> static_cast<unsigned>(index * bits % 8) &
                               ((1U << static_cast<unsigned>(bits)) - 1));
  }
};

class Weights {
 public:
  Weights(const Context& context, const Packing& packing, int64_t column, int64_t k)
      : context_(context),
        packing_(packing),
        column_(column),
        start_(column * packing.bytes_for(packing.blocks * packing.block)),
        k_(k),
        block_end_(k) {}

  double next() {
    if (k_ == block_end_) open_block();
    return (packing_.code(context_.input(kCodes), start_, k_++) - zero_) * scale_;
  }

 private:
  void open_block() {
    const int64_t block = k_ / packing_.block;
    block_end_ = (block + 1) * packing_.block;
    scale_ = context_.value(kScales, column_ * packing_.blocks + block);
    if (!context_.has(kZeros)) {
      zero_ = power_of_two(static_cast<int>(packing_.bits) - 1);
    } else if (is_float(context_.input(kZeros).dtype)) {
      zero_ = context_.value(kZeros, column_ * packing_.blocks + block);
    } else {
      zero_ = packing_.code(context_.input(kZeros), column_ * packing_.bytes_for(packing_.blocks),
                            block);
    }
  }

  const Context& context_;
  Packing packing_;
  int64_t column_;
  int64_t start_;
  int64_t k_;
  int64_t block_end_;
  double scale_ = 0;
  double zero_ = 0;
};

struct Reference {
  static constexpr const char* kModule = "packed_matmul";

  ProductSize size;
  Packing packing;
  Narrowest narrowest = Narrowest::kAsGiven;

  [[nodiscard]] Activations left_factors(const Context& context, int64_t /*batch*/, int64_t m,
                                         int64_t k) const {
    return {context, m * size.depth + k};
  }
  [[nodiscard]] Weights right_factors(const Context& context, int64_t /*batch*/, int64_t n,
                                      int64_t k) const {
    return {context, packing, n, k};
  }
  [[nodiscard]] int64_t position(int64_t /*batch*/, int64_t m, int64_t n) const {
    return m * size.columns + n;
  }

  [[nodiscard]] Estimate finish(const Context& context, int64_t position, const Sum& sum) const {
    Arithmetic arithmetic = context.arithmetic;
    if (narrowest == Narrowest::kFloat16 || narrowest == Narrowest::kBFloat16) {
      const DType half = narrowest == Narrowest::kFloat16 ? DType::kFloat16 : DType::kBFloat16;
      arithmetic.operand_roundoff =
          math::max(arithmetic.operand_roundoff, format_of(half).roundoff());
    }
    const double bias = value_or(context, kBias, position % size.columns, 0);
    return with_bias(context, starting_at(sum, bias).estimate(arithmetic), bias);
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Sum sum = sum_of(context.arithmetic, [&](const auto& visit) {
      Activations a = left_factors(context, 0, position / size.columns, 0);
      Weights weights = right_factors(context, 0, position % size.columns, 0);
      for (int64_t k = 0; k < size.depth; ++k) visit(a.next() * weights.next());
    });
    const Estimate estimate = finish(context, position, sum);
    return narrowest == Narrowest::kInt8 && context.judging
               ? with_int8_factors(context, position, estimate)
               : estimate;
  }

 private:
  /// Allows for a kernel that rounds each block of the first factor to 127 steps on either side of
  /// 0. One that takes a single step for the whole row may be further off, and is then not judged.
  [[nodiscard]] Estimate with_int8_factors(const Context& context, int64_t position,
                                           Estimate estimate) const {
    const int64_t row = position / size.columns * size.depth;
    Weights weights = right_factors(context, 0, position % size.columns, 0);
    double shift = 0;  // It exceeds the noise if many factors are equal.
    double variance = 0;
    double weight_squares = 0;
    double widest_step = 0;
    for (int64_t first = row; first < row + size.depth; first += packing.block) {
      const int64_t end = math::min(first + packing.block, row + size.depth);
      double step = 0;
      for (int64_t at = first; at < end; ++at)
        step = math::max(step, magnitude(context.value(kA, at)) / 127);
      widest_step = math::max(widest_step, step);
      for (int64_t at = first; at < end; ++at) {
        const double a = context.value(kA, at);
        const double weight = weights.next();
        if (a == 0) continue;
        shift += (math::nearest(a / step) * step - a) * weight;
        variance += math::square(step * weight) / 12;
        weight_squares += weight * weight;
      }
    }
    if (!is_finite(estimate.value)) return unspecified(estimate);
    estimate.slack +=
        math::max(kNoiseMultiple * math::sqrt(variance), magnitude(shift) + math::sqrt(variance));
    const double of_row = kNoiseMultiple * widest_step * math::sqrt(weight_squares / 12);
    return doubtful_up_to(context, position, estimate, of_row);
  }
};

#ifndef __CUDA_ARCH__
namespace {

void expect_values(const Signature& signature, Input input, const char* name, DType dtype,
                   const Shape& shape) {
  const TensorType wanted{dtype, shape};
  if (signature.has_input(input) && (signature.input(input).dtype != dtype ||
                                     signature.input(input).count() != element_count(shape)))
    signature.reject("the {} must be {}, or a flat list of as many", name, type_text(wanted));
}

Plan plan(Signature& signature) {
  signature.expect_inputs(3, kBias + 1);
  const DType dtype = signature.float_dtype(kA, kA + 1);
  Shape shape = signature.shape(kA);
  if (shape.empty() || signature.rank(kCodes) == 0)
    signature.reject("a product needs vectors or matrices");
  const int64_t depth = shape.back();
  const int64_t columns = signature.shape(kCodes).front();
  Packing packing{signature.integer("bits", 4), signature.integers("block_size", 1, 8).front()};
  if ((packing.bits != 2 && packing.bits != 4 && packing.bits != 8) || packing.block % 8 != 0)
    signature.reject("'bits' must be 2, 4 or 8, and 'block_size' a multiple of 8");
  packing.blocks = math::divide_up(depth, packing.block);
  expect_values(signature, kCodes, "weights", DType::kUInt8,
                {columns, packing.blocks, packing.bytes_for(packing.block)});
  expect_values(signature, kScales, "scales", dtype, {columns, packing.blocks});
  if (signature.has_input(kZeros) && is_float(signature.input(kZeros).dtype)) {
    expect_values(signature, kZeros, "zero points", dtype, {columns, packing.blocks});
  } else {
    expect_values(signature, kZeros, "zero points", DType::kUInt8,
                  {columns, packing.bytes_for(packing.blocks)});
  }
  expect_values(signature, kBias, "bias", dtype, {columns});
  const auto narrowest =
      signature.choice<Narrowest>("narrowest", {"none", "float16", "bfloat16", "int8"});
  const int64_t rows = element_count(Shape(shape.begin(), shape.end() - 1));
  shape.back() = columns;
  Plan result(Reference{{1, rows, columns, depth}, packing, narrowest}, dtype, shape);
  result.inner_products = true;
  result.doubt =
      "it is off by more than int8 factors with a scale for each block explain, but not by more "
      "than with one for each row";
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"packed_matmul", plan}}; }
#endif

}  // namespace firstdiff::ops::packed_matmul
