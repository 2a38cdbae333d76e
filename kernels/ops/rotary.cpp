// Rotary position embedding: pairs of a head's elements turn by angles that are given as tables.
#include "kernels/ops/indexing.h"

namespace firstdiff::ops::rotary {

struct Reference {
  static constexpr const char* kModule = "rotary";
  enum Input { kX, kCos, kSin, kPositions };

  int64_t head_size = 0;
  int64_t pairs = 0;  ///< Elements of a head beyond these are copied.
  bool interleaved = false;

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Operand& x = context.input(kX);
    const int64_t place = position % head_size;
    if (place >= 2 * pairs) return copy_of(x, x.at(position));
    const int64_t pair = interleaved ? place / 2 : place % pairs;
    const bool second = interleaved ? place % 2 == 1 : place >= pairs;
    const int64_t partner = position + (second ? -1 : 1) * (interleaved ? 1 : pairs);

    const Dims index = x.index_of(position);
    const Operand& tokens = context.input(context.has(kPositions) ? kPositions : kCos);
    Dims angle{tokens.shape[0] == 1 ? 0 : index[0], index[x.rank - 2], pair};
    if (context.has(kPositions)) {
      angle = {index_within(tokens, tokens.at(angle), context.input(kCos).shape[0]), pair};
      if (angle[0] < 0) return {.exemption = Exemption::kInvalid};
    }
    const auto table = [&](int i) { return context.input(i).real(context.input(i).at(angle)); };
    const double own = x.real(x.at(position)) * table(kCos);
    const double other = x.real(x.at(partner)) * table(kSin);
    return {second ? own + other : own - other,
            context.arithmetic.slack(magnitude(own) + magnitude(other))};
  }
};

#ifndef __CUDA_ARCH__
namespace {

int64_t read_head_size(Signature& signature) {
  const int64_t heads = signature.integer("heads", 0);
  const Shape x = signature.shape(0);
  if (x.size() == 4) return x.back();
  if (x.size() != 3 || heads < 1 || x.back() % heads != 0) {
    signature.reject("x must be [B, H, L, D], or [B, L, H*D] with H as 'heads', which is {}",
                     heads);
  }
  return x.back() / heads;
}

Plan plan(Signature& signature) {
  signature.expect_inputs(3, 4);
  const int64_t head_size = read_head_size(signature);
  const int64_t given = signature.integer("rotary_dim", 0);
  const int64_t turned = given == 0 ? head_size : given;
  if (turned < 0 || turned > head_size || turned % 2 != 0) {
    signature.reject("{} of a head's {} elements cannot turn in pairs", turned, head_size);
  }
  const Shape x = signature.shape(0);
  const Shape table = signature.shape(Reference::kCos);
  const bool looked_up = signature.has_input(Reference::kPositions);
  if (table != signature.shape(Reference::kSin) || table.size() != (looked_up ? 2 : 3) ||
      table.back() != turned / 2) {
    signature.reject("cos and sin must both be [{}, {}]", looked_up ? "positions" : "B, L",
                     turned / 2);
  }
  const Shape tokens =
      looked_up ? signature.shape(Reference::kPositions) : Shape{table[0], table[1]};
  const int64_t length = x[x.size() - 2];
  if (tokens != Shape{x[0], length} && tokens != Shape{1, length}) {
    signature.reject("it has angles for {} tokens, but needs {}x{}", shape_text(tokens), x[0],
                     length);
  }
  if (looked_up && is_float(signature.input(Reference::kPositions).dtype)) {
    signature.reject("the positions must be integers");
  }
  return {Reference{head_size, turned / 2, signature.flag("interleaved")},
          signature.float_dtype(0, 3), x};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"rotary_embedding", plan}}; }
#endif

}  // namespace firstdiff::ops::rotary
