#include "tests/support/op_cases.h"

namespace firstdiff::testing {

Cases norm_cases() {
  const OperandSpec image{{2, 6, 4, 5}};
  const OperandSpec rows{{3, 4, 20}};
  const OperandSpec channels{{6}};
  const OperandSpec single{{6}, uniform(0.5, 2), DType::kFloat32};
  const OperandSpec long_channels{{3, 2, 700}};  // Several segments.
  const Attributes::value_type statistics{"statistics", whole(1)};
  const Attributes::value_type groups{"groups", whole(3)};
  const auto rstd = [](const Shape& shape) { return OperandSpec{shape, uniform(0.5, 2)}; };
  return {
      {"layer_norm", {rows, {{20}}, {{20}}}},
      {"layer_norm", {rows, {{3, 1, 20}}}, {{"axis", whole(1)}, statistics}},
      {"rms_norm", {rows, {{20}}}, {{"epsilon", 1e-6}}},
      {"rms_norm", {rows}, {statistics, {"statistics_dtype", "bfloat16"}}},
      {"group_norm", {image, single, single}, {groups}},
      {"group_norm", {image}, {groups, statistics}},
      {"instance_norm", {image, channels, channels}},
      {"batch_norm_training", {image, single, single, single, single}, {{"momentum", 0.3}}},
      {"batch_norm_training",
       {image, single, single, single, single},
       {{"statistics", whole(0)}, {"unbiased", whole(0)}}},
      {"batch_norm_training", {long_channels}},
      {"layer_norm_backward", {rows, rows, {{3, 4, 1}}, rstd({3, 4, 1}), {{20}}}},
      {"layer_norm_backward",
       {rows, rows, {{3}}, rstd({3})},
       {{"axis", whole(1)}, {"gradients", list({1, 0, 1})}, {"parameter_dtype", "float32"}}},
      {"rms_norm_backward", {rows, rows, rstd({3, 4, 1}), {{20}}}},
      {"rms_norm_backward", {rows, rows, rstd({3, 4, 1})}},
      {"group_norm_backward", {image, image, {{2, 3}}, rstd({2, 3}), single}, {groups}},
      {"instance_norm_backward", {image, image, {{2, 6}}, rstd({2, 6})}},
      {"batch_norm_backward", {long_channels, long_channels, {{2}}, rstd({2}), {{2}}}},
      {"batch_norm_backward", {image, image, single, single, single}, {{"training", whole(0)}}},
  };
}

}  // namespace firstdiff::testing
