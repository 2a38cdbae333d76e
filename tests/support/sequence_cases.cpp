#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

std::vector<OperandSpec> recurrent_operands(int64_t gates, int64_t directions) {
  return {{{7, 3, 5}},
          {{directions, gates * 6, 5}, normal(0, 0.4)},
          {{directions, gates * 6, 6}, normal(0, 0.3)},
          {{directions, gates * 12}, normal(0, 0.2)},
          {{3}, integers(1, 8), DType::kInt32}};
}

}  // namespace

Cases sequence_cases() {
  return {
      {"rnn", recurrent_operands(1, 1), {{"direction", "reverse"}}},
      {"gru", recurrent_operands(3, 2), {{"direction", "bidirectional"}}},
      {"gru",
       recurrent_operands(3, 1),
       {{"linear_before_reset", whole(1)}, {"sequence", whole(0)}}},
      {"lstm", recurrent_operands(4, 2), {{"direction", "bidirectional"}}},
      {"dft", {{{3, 20, 2}}}, {{"inverse", whole(1)}}},
      {"dft", {{{9, 3, 2}}}, {{"axis", whole(0)}, {"inverse", whole(1)}, {"onesided", whole(1)}}},
      {"stft", {{{2, 100}}, {{16}}}, {{"hop", whole(5)}}},
  };
}

}  // namespace firstdiff::testing
