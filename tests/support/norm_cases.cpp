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
  return {
      {"layer_norm", {rows, {{20}}, {{20}}}},
      {"layer_norm", {rows, {{3, 1, 20}}}, {{"axis", whole(1)}, statistics}},
      {"rms_norm", {rows, {{20}}}, {{"epsilon", 1e-6}}},
      {"rms_norm", {rows}, {statistics, {"statistics_dtype", "bfloat16"}}},
      {"group_norm", {image, single, single}, {groups}},
      {"group_norm", {image}, {groups, statistics}},
      {"instance_norm", {image, channels, channels}},
      {"batch_norm_training", {image, single, single, single, single}, {{"momentum", 0.3}}},
      {"batch_norm_training", {long_channels}},
  };
}

}  // namespace firstdiff::testing
