// Conversion to uint8 codes, with a scale and a zero point that span the values and 0.
#include "kernels/ops/quantization.h"

namespace firstdiff::ops::dynamic_quantize {

struct Reference {
  static constexpr const char* kModule = "dynamic_quantize";
  static constexpr int64_t kSegment = 1024;
  enum Stage { kSegments, kWhole, kStages };
  enum Column { kLowest, kHighest, kNaNs };
  enum Output { kCodes, kScale, kZero };

  [[nodiscard]] static int64_t table_rows(const Context& context, int stage) {
    return stage == kWhole ? 1 : math::divide_up(context.input(0).size, kSegment);
  }

  [[nodiscard]] static Row table_row(const Context& context, int stage, int64_t row) {
    Row range{};
    const auto include = [&](double lowest, double highest, double nans) {
      range = {math::min(range[kLowest], lowest), math::max(range[kHighest], highest),
               range[kNaNs] + nans};
    };
    if (stage == kWhole) {
      for (int64_t i = 0; i < table_rows(context, kSegments); ++i) {
        const Row part = context.row(kSegments, i);
        include(part[kLowest], part[kHighest], part[kNaNs]);
      }
      return range;
    }
    const int64_t end = math::min((row + 1) * kSegment, context.input(0).size);
    for (int64_t position = row * kSegment; position < end; ++position) {
      const double x = context.value(0, position);
      include(x, x, is_nan(x) ? 1 : 0);
    }
    return range;
  }

  /// The codes follow from the side's own scale and zero point, if those are right.
  [[nodiscard]] static Estimate element(const Context& context, int64_t position) {
    const Row range = context.row(kWhole, 0);
    const Estimate exact = scale_for(context, range);
    if (context.output == kScale) return unspecified(exact, range[kNaNs] > 0);
    double scale = round_to(format_of(DType::kFloat32), exact.value);
    if (context.judging && magnitude(own_scale(context) - scale) <= 2 * exact.slack)
      scale = own_scale(context);
    Context of_zero = context;
    of_zero.output = kZero;
    const Estimate zero = code_of(of_zero, 0, steps_of(context, -range[kLowest], scale), 0);
    const Estimate code =
        context.output == kZero
            ? zero
            : code_of(context, position, steps_of(context, context.value(0, position), scale),
                      zero.value);
    return unspecified(code, range[kNaNs] > 0);
  }

 private:
  static double own_scale(const Context& context) {
    return context.value(context.inputs + kScale, 0);
  }

  static Estimate scale_for(const Context& context, const Row& range) {
    const double span = round_to(format_of(DType::kFloat32), range[kHighest] - range[kLowest]);
    // For a tensor of zeros, ONNX's formula gives 0 and its reference code 1.
    if (span == 0) return {context.judging && own_scale(context) == 0 ? 0.0 : 1.0};
    return {span / 255, context.arithmetic.slack(span / 255 / 2)};
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature) {
  signature.expect_inputs(1, 1);
  if (signature.dtype() != DType::kFloat32) signature.reject("it needs float32");
  return {Reference{},
          {{{DType::kUInt8, signature.shape(0)}}, {{DType::kFloat32, {}}}, {{DType::kUInt8, {}}}}};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"dynamic_quantize", plan}}; }
#endif

}  // namespace firstdiff::ops::dynamic_quantize
