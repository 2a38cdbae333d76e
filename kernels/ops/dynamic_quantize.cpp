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

  /// Each output is judged by the side's own scale and zero point, which are judged too.
  [[nodiscard]] static Estimate element(const Context& context, int64_t position) {
    const Row range = context.row(kWhole, 0);
    const FloatFormat single = format_of(DType::kFloat32);
    const double span = round_to(single, range[kHighest] - range[kLowest]);
    const double exact = span == 0 ? 1 : span / 255;
    const double scale =
        context.judging ? context.value(context.inputs + kScale, 0) : round_to(single, exact);
    if (context.output == kScale) {
      // For a tensor of zeros, ONNX's formula gives 0 and its reference code 1.
      const double slack = span == 0 ? 0 : context.arithmetic.slack(exact / 2);
      return unspecified({span == 0 && scale == 0 ? 0 : exact, slack}, range[kNaNs] > 0);
    }
    const Estimate origin = steps_of(context, -range[kLowest], scale);
    if (context.output == kZero)
      return unspecified(code_of(context, position, origin, 0), range[kNaNs] > 0);
    const double zero = context.judging ? context.value(context.inputs + kZero, 0)
                                        : code_of(context, position, origin, 0).value;
    return code_of(context, position, steps_of(context, context.value(0, position), scale), zero);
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
