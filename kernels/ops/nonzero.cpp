// The coordinates of the elements that are not zero. Their number is an attribute, since every
// shape is known before a graph runs.
#include "kernels/shapes/op.h"

namespace firstdiff::ops::nonzero {

struct Reference {
  static constexpr const char* kModule = "nonzero";
  /// The counts in each block of elements, in each group of blocks, and before each block.
  enum Stage { kInBlock, kInGroup, kBefore, kStages };
  static constexpr int64_t kBlock = 64;

  int64_t blocks = 0;
  int64_t group = 1;  ///< Blocks in a group.

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int stage) const {
    if (stage == kInGroup) return blocks / group;
    return stage == kBefore ? blocks + 1 : blocks;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    if (stage == kInGroup) return {total(context, kInBlock, row * group, (row + 1) * group)};
    if (stage == kBefore) {
      return {total(context, kInGroup, 0, row / group) +
              total(context, kInBlock, row - row % group, row)};
    }
    double count = 0;
    for (int64_t i = row * kBlock; i < (row + 1) * kBlock && i < context.input(0).size; ++i)
      count += context.value(0, i) != 0 ? 1 : 0;
    return {count};
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const int64_t count = context.result().shape[1];
    const int64_t wanted = position % count;
    Estimate estimate = exact_integer(0);
    if (wanted < before(context, blocks))
      estimate = exact_integer(context.input(0).index_of(find(context, wanted))[position / count]);
    // With another count no result is right, but one that has a false coordinate is wrong.
    const bool agrees =
        !context.judging || context.under_test(position).integer == estimate.integer;
    if (before(context, blocks) != count && agrees) estimate.exemption = Exemption::kInvalid;
    return estimate;
  }

 private:
  static double total(const Context& context, int stage, int64_t first, int64_t end) {
    double sum = 0;
    for (int64_t row = first; row < end; ++row) sum += context.table(stage, row, 0);
    return sum;
  }

  static int64_t before(const Context& context, int64_t block) {
    return static_cast<int64_t>(context.table(kBefore, block, 0));
  }

  /// The position of the non-zero element that has `wanted` others before it.
  [[nodiscard]] int64_t find(const Context& context, int64_t wanted) const {
    int64_t block = 0;
    for (int64_t end = blocks; end - block > 1;) {
      const int64_t middle = (block + end) / 2;
      (before(context, middle) <= wanted ? block : end) = middle;
    }
    int64_t position = block * kBlock;
    for (int64_t left = wanted - before(context, block); position + 1 < context.input(0).size;
         ++position) {
      if (context.value(0, position) != 0 && left-- == 0) break;
    }
    return position;
  }
};

#ifndef __CUDA_ARCH__
std::vector<OpDefinition> definitions() {
  const auto plan = [](Signature& signature) {
    signature.expect_inputs(1, 1);
    const int64_t size = signature.input(0).count();
    const int64_t count = signature.integer("count");
    if (count < 0 || count > size)
      signature.reject("'count' is {}, but it has {} elements", count, size);
    const int64_t blocks = (size + Reference::kBlock - 1) / Reference::kBlock;
    const auto group = 1 + static_cast<int64_t>(math::sqrt(static_cast<double>(blocks)));
    Plan result(Reference{blocks, group}, DType::kInt64, {signature.rank(0), count});
    result.doubt = "its input has another number of non-zero elements than its output has room for";
    return result;
  };
  return {{"nonzero", plan}};
}
#endif

}  // namespace firstdiff::ops::nonzero
