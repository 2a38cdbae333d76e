#include "tests/support/op_cases.h"

namespace firstdiff::testing {
namespace {

OperandSpec index_operand(Shape shape, double low, double end) {
  return {std::move(shape), integers(low, end), DType::kInt64};
}

Cases scatter_cases() {
  Cases cases;
  // Indices repeat in all of these.
  for (const char* reduction : {"none", "add", "mean", "mul", "max", "min"}) {
    cases.push_back({"scatter_elements",
                     {{{3, 4, 5}}, index_operand({3, 6, 4}, -4, 4), {{3, 6, 4}}},
                     {{"axis", whole(1)}, {"reduction", reduction}}});
  }
  cases.push_back({"scatter_nd", {{{5, 5, 3}}, index_operand({2, 4, 2}, -5, 5), {{2, 4, 3}}}});
  cases.push_back({"scatter_nd",  // Several blocks of tuples.
                   {{{200, 2}}, index_operand({600, 1}, 0, 200), {{600, 2}}},
                   {{"reduction", "add"}}});
  return cases;
}

}  // namespace

Cases index_cases() {
  const OperandSpec block{{3, 4, 5}};
  const OperandSpec image{{2, 8, 4, 6}};
  const OperandSpec angles{{7, 3}, uniform(-1, 1)};
  const OperandSpec token_angles{{2, 5, 4}, uniform(-1, 1)};
  Cases cases{
      {"gather_elements", {block, index_operand({2, 7, 5}, -4, 4)}, {{"axis", whole(1)}}},
      {"gather_nd", {block, index_operand({6, 2}, -3, 3)}},
      {"gather_nd", {block, index_operand({3, 2, 1}, 0, 4)}, {{"batch_dims", whole(1)}}},
      {"top_k", {{{3, 200}}}, {{"k", whole(9)}}},
      {"top_k", {block}, {{"k", whole(4)}, {"axis", whole(1)}, {"largest", whole(0)}}},
      {"top_k", {block}, {{"k", whole(3)}, {"sorted", whole(0)}}},
      {"cumsum", {{{2, 300}}}, {{"axis", whole(1)}}},
      {"cumsum", {{{50, 3}}}, {{"exclusive", whole(1)}, {"reverse", whole(1)}}},
      {"cumsum", {index_operand({70}, -9, 9)}},
      {"trilu", {block}, {{"upper", whole(0)}, {"k", whole(1)}}},
      {"one_hot", {index_operand({3, 4}, -7, 7), {{2}}}, {{"depth", whole(5)}, {"axis", whole(1)}}},
      {"depth_to_space", {image}, {{"blocksize", whole(2)}, {"mode", "CRD"}}},
      {"space_to_depth", {image}, {{"blocksize", whole(2)}}},
      {"rotary_embedding",
       {{{2, 3, 5, 8}}, angles, angles, index_operand({2, 5}, 0, 7)},
       {{"rotary_dim", whole(6)}}},
      {"rotary_embedding",
       {{{2, 5, 24}}, token_angles, token_angles},
       {{"heads", whole(3)}, {"interleaved", whole(1)}}},
      {"lp_normalize", {block}},
      {"lp_normalize", {block}, {{"axis", whole(1)}, {"p", whole(1)}}},
      {"lrn", {image}, {{"size", whole(3)}, {"alpha", 0.5}}},
      // Large enough for tiles.
      {"einsum", {{{2, 20, 3, 9}}, {{2, 17, 3, 9}}}, {{"equation", "bqhd,bkhd->bhkq"}}},
      {"einsum", {{{2, 4, 4}}, {{4, 3}}}, {{"equation", "...ii,ij"}}},
      {"expm1", {block}},
      {"log1p", {{{200}, uniform(-0.9, 9)}}},
      {"bitwise_not", {index_operand({9}, -99, 99)}},
  };
  for (const char* op : {"bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"}) {
    cases.push_back({op, {index_operand({4, 5}, -999, 999), index_operand({5}, 0, 9)}});
  }
  const Cases scatters = scatter_cases();
  cases.insert(cases.end(), scatters.begin(), scatters.end());
  return cases;
}

}  // namespace firstdiff::testing
