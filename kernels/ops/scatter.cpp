// Writing or reducing updates into a copy of x. Each element looks for the updates that address it.
#include "kernels/ops/indexing.h"

namespace firstdiff::ops::scatter {

enum class Kind { kElements, kTuples };
enum class Reduction { kNone, kAdd, kMean, kMul, kMax, kMin };

struct Reference {
  static constexpr const char* kModule = "scatter";
  /// The stages save each element a search through all tuples. The first has the range of targets
  /// of each block of tuples, the second the range of tuples that address each slice of x. A range
  /// starts at -1 if an index lies outside x.
  static constexpr int kStages = 2;
  enum Stage { kBlocks, kSlices };
  enum Column { kFirst, kLast };
  static constexpr int64_t kBlock = 256;

  Kind kind = Kind::kElements;
  Reduction reduction = Reduction::kNone;
  int32_t axis = 0;
  int64_t tuples = 0;
  int64_t slices = 0;
  int64_t ignored = -1;  ///< A slice that takes no updates.

  [[nodiscard]] int64_t table_rows(const Context& /*context*/, int stage) const {
    return stage == kBlocks ? math::divide_up(tuples, kBlock) : slices;
  }

  [[nodiscard]] Row table_row(const Context& context, int stage, int64_t row) const {
    Row range{0x1p53, -1};
    const auto include = [&](int64_t value) {
      range[kFirst] = math::min(range[kFirst], static_cast<double>(value));
      range[kLast] = math::max(range[kLast], static_cast<double>(value));
    };
    for (int64_t block = stage == kBlocks ? row : 0; block * kBlock < tuples; ++block) {
      if (stage == kSlices && context.table(kBlocks, block, kFirst) < 0) return {-1, -1};
      if (stage == kSlices && !may_address(context, block, row)) continue;
      for (int64_t i = block * kBlock; i < math::min((block + 1) * kBlock, tuples); ++i) {
        const int64_t target = tuple_target(context.result(), 0, context.input(1), i);
        if (stage == kBlocks || target == row) include(stage == kBlocks ? target : i);
      }
      if (stage == kBlocks) break;
    }
    return range;
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    bool valid = true;
    const auto updates = [&](const auto& visit) {
      valid = kind == Kind::kElements ? along_axis(context, position, visit)
                                      : among_tuples(context, position, visit);
    };
    const Estimate x = context.broadcast(0, position);
    const Estimate y = reduction == Reduction::kNone      ? replaced(context, position, x, updates)
                       : reduction >= Reduction::kMax     ? extreme(context, x, updates)
                       : is_float(context.result().dtype) ? of_floats(context, position, x, updates)
                                                          : of_integers(context, x, updates);
    return valid ? y : Estimate{.exemption = Exemption::kInvalid};
  }

 private:
  static bool may_address(const Context& context, int64_t block, int64_t slice) {
    const auto target = static_cast<double>(slice);
    return context.table(kBlocks, block, kFirst) <= target &&
           context.table(kBlocks, block, kLast) >= target;
  }

  // These two visit each update of one element, and return false if an index lies outside x.
  template <class Visit>
  [[nodiscard]] bool along_axis(const Context& context, int64_t position,
                                const Visit& visit) const {
    const Operand& x = context.input(0);
    const Operand& indices = context.input(1);
    Dims place = x.index_of(position);
    for (int i = 0; i < x.rank; ++i) {
      if (i != axis && place[i] >= indices.shape[i]) return true;
    }
    const int64_t wanted = place[axis];
    for (place[axis] = 0; place[axis] < indices.shape[axis]; ++place[axis]) {
      const int64_t index = index_within(indices, indices.at(place), x.shape[axis]);
      if (index < 0) return false;
      if (index == wanted) visit(copy_of(context.input(2), context.input(2).at(place)));
    }
    return true;
  }

  template <class Visit>
  [[nodiscard]] bool among_tuples(const Context& context, int64_t position,
                                  const Visit& visit) const {
    const int64_t inner = context.result().size / slices;
    const int64_t slice = position / inner;
    const auto first = static_cast<int64_t>(context.table(kSlices, slice, kFirst));
    const auto last = static_cast<int64_t>(context.table(kSlices, slice, kLast));
    if (first < 0) return false;
    for (int64_t i = first; i <= last && slice != ignored; ++i) {
      if (tuple_target(context.result(), 0, context.input(1), i) != slice) continue;
      visit(copy_of(context.input(2), context.input(2).at(i * inner + position % inner)));
    }
    return true;
  }

  /// Of several updates, any may be the last to be written.
  template <class Walk>
  static Estimate replaced(const Context& context, int64_t position, Estimate y,
                           const Walk& updates) {
    const Estimate chosen = context.judging ? context.under_test(position) : Estimate{};
    bool found = false;
    updates([&](const Estimate& update) {
      if (found) return;
      y = update;
      found = context.judging && y.integer == chosen.integer &&
              (y.value == chosen.value || (is_nan(y.value) && is_nan(chosen.value)));
    });
    return y;
  }

  template <class Walk>
  [[nodiscard]] Estimate extreme(const Context& context, Estimate y, const Walk& updates) const {
    const DType dtype = context.result().dtype;
    bool updated = false;
    updates([&](const Estimate& update) {
      const bool better =
          reduction == Reduction::kMax ? is_less(dtype, y, update) : is_less(dtype, update, y);
      if (better || is_nan(update.value)) y = update;
      updated = true;
    });
    return unspecified(y, updated && is_nan(y.value));
  }

  template <class Walk>
  [[nodiscard]] Estimate of_integers(const Context& context, const Estimate& x,
                                     const Walk& updates) const {
    auto total = static_cast<uint64_t>(x.integer);
    uint64_t count = 1;
    updates([&](const Estimate& update) {
      const auto bits = static_cast<uint64_t>(update.integer);
      total = reduction == Reduction::kMul ? total * bits : total + bits;
      ++count;
    });
    if (reduction != Reduction::kMean) return exact_integer(static_cast<int64_t>(total));
    // The mean rounds down. Terms are moved into the unsigned range, and divided one by one so
    // that nothing overflows.
    const uint64_t shift = is_signed_integer(context.result().dtype) ? uint64_t{1} << 63U : 0;
    uint64_t quotients = 0;
    uint64_t remainders = 0;
    const auto divide = [&](const Estimate& term) {
      quotients += (static_cast<uint64_t>(term.integer) + shift) / count;
      remainders += (static_cast<uint64_t>(term.integer) + shift) % count;
    };
    divide(x);
    updates(divide);
    return exact_integer(static_cast<int64_t>(quotients + remainders / count - shift));
  }

  /// The running result may be kept in the output, so that each update rounds it to that dtype. A
  /// sum is allowed that only if the arithmetic has an operand_roundoff.
  template <class Walk>
  [[nodiscard]] Estimate of_floats(const Context& context, int64_t position, const Estimate& x,
                                   const Walk& updates) const {
    const bool product = reduction == Reduction::kMul;
    double y = x.value;
    // No partial result exceeds this, in any order.
    double bound = product ? math::max(1.0, magnitude(y)) : magnitude(y);
    double steps = 0;
    updates([&](const Estimate& update) {
      y = product ? y * update.value : y + update.value;
      bound = product ? bound * math::max(1.0, magnitude(update.value))
                      : bound + magnitude(update.value);
      ++steps;
    });
    if (steps == 0) return x;
    const Arithmetic& arithmetic = context.arithmetic;
    const bool stored = product || arithmetic.operand_roundoff > 0;
    const bool may_overflow =
        steps > 1 && bound > (stored ? arithmetic.result : arithmetic.compute).largest();
    const Exemption exemption = may_overflow ? Exemption::kNonfinite : Exemption::kNone;
    if (product) {
      // Later factors magnify what a partial product lost by underflow.
      const double lost = may_overflow ? 0 : arithmetic.result.spacing(0) * bound;
      Estimate estimate{y, arithmetic.slack(magnitude(y) * steps / 2), 0, exemption};
      estimate.allow_rounding((steps - 1) * (arithmetic.result.roundoff() * magnitude(y) + lost));
      return estimate;
    }
    const auto terms = [&](const auto& visit) {
      visit(x.value);
      updates([&](const Estimate& update) { visit(update.value); });
    };
    const Sum sum = sum_of(arithmetic, terms);
    const bool mean = reduction == Reduction::kMean;
    const double factor = mean ? 1 / (steps + 1) : 1;
    Estimate estimate = sum.estimate(arithmetic, factor);
    estimate.exemption = math::max(estimate.exemption, exemption);
    if (!stored || arithmetic.result.digits >= arithmetic.compute.digits) return estimate;

    const double stores = mean ? steps : steps - 1;
    const auto noise = [&](const Sum& of) {
      const double roundoff = arithmetic.result.roundoff();
      return math::min(stores * roundoff * bound, noise_of_stores(of, stores, roundoff)) * factor;
    };
    estimate.allow_rounding(noise(sum));
    // Repeated or tiny terms round one way in any order, so the result may be near this sum.
    const Sum running = sum_of({.compute = arithmetic.result, .trace = {.rounds_every = 1}}, terms);
    if (magnitude(context.under_test(position).value - running.total * factor) <= noise(running))
      estimate.allow_rounding(magnitude(running.total - sum.total) * factor);
    return estimate;
  }

  /// A store is off by about 0.42 roundoffs of a partial sum, which is about 0.58 times the scale.
  /// The trend counts for at most 1 / roundoff terms, after which the sum stalls.
  static double noise_of_stores(const Sum& sum, double stores, double roundoff) {
    const double trend = math::max(magnitude(sum.total), sum.peak);
    return kNoiseMultiple / 4 * roundoff *
           (math::sqrt(stores * sum.squares) + math::sqrt(math::min(stores, 1 / roundoff)) * trend);
  }
};

#ifndef __CUDA_ARCH__
namespace {

Plan plan(Signature& signature, Kind kind) {
  signature.expect_inputs(3, 3);
  Reference reference{
      kind, signature.choice<Reduction>("reduction", {"none", "add", "mean", "mul", "max", "min"})};
  Shape shape = signature.shape(0);
  TensorType updates{signature.input(0).dtype, signature.shape(1)};
  if (kind == Kind::kElements) {
    reference.axis = element_index_axis(signature);
  } else {
    if (signature.has("shape")) shape = signature.broadcast(shape, signature.integers("shape"));
    updates.shape = tuple_slices_shape(signature, shape, 0);
    reference.ignored = signature.integer("ignore_index", -1);
    const Operand indices = operand_of(signature.input(1));
    reference.tuples = indices.span(0, indices.rank - 1);
    reference.slices =
        element_count({shape.begin(), shape.begin() + indices.shape[indices.rank - 1]});
  }
  if (type_of(signature.input(2)) != updates) {
    signature.reject("the updates must be {}", type_text(updates));
  }
  Plan result(reference, updates.dtype, shape);
  result.narrow_sums =
      reference.reduction == Reduction::kAdd || reference.reduction == Reduction::kMean;
  // A few rows with many updates may hold all of a sample's errors, which then look like a factor.
  result.cancels = result.narrow_sums;
  result.stepwise_outputs = {0};
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() {
  return define_kinds({"scatter_elements", "scatter_nd"}, plan);
}
#endif

}  // namespace firstdiff::ops::scatter
