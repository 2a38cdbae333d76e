// LSTM, GRU and plain recurrent layers. docs/internals/recurrent.md derives the allowed errors.
#include "kernels/ops/doubt.h"
#include "kernels/ops/gate_function.h"
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include <algorithm>

#include "base/text.h"
#endif

namespace firstdiff::ops::recurrent {

enum class Kind { kPlain, kGru, kLstm };
enum class Direction { kForward, kReverse, kBoth };
enum Input { kX, kW, kR, kBias, kLengths, kFirstHidden, kFirstCell, kPeepholes };
enum class Result { kSequence, kLastHidden, kLastCell };

/// One hidden unit at one step. Steps count in the order in which the direction takes them.
struct Unit {
  int64_t step = 0;
  int64_t direction = 0;
  int64_t item = 0;
  int64_t index = 0;
};

/// Adds term(0) to term(count - 1) to `sum`. Separate totals let a CPU overlap the additions.
template <class Term>
[[gnu::flatten]] void add_terms(Sum& sum, int64_t count, const Term& term) {
  Sum even;
  Sum odd;
  for (int64_t k = 0; k + 1 < count; k += 2) {
    even.add(term(k));
    odd.add(term(k + 1));
  }
  if (count % 2 != 0) even.add(term(count - 1));
  sum.total += even.total + odd.total;
  sum.squares += even.squares + odd.squares;
  sum.terms += count;
}

/// Adds the products of two runs along the last axes, which begin at the offsets `i` and `j`.
inline void add_products(Sum& sum, const Operand& a, int64_t i, const Operand& b, int64_t j) {
  const int64_t count = a.shape[a.rank - 1];
  const int64_t a_stride = a.strides[a.rank - 1];
  const int64_t b_stride = b.strides[b.rank - 1];
  const auto is_plain = [](const Operand& it) {
    return it.dtype == DType::kFloat32 && it.source == nullptr;
  };
  if (is_plain(a) && is_plain(b)) {  // These sums are nearly all of the work.
    const float* left = static_cast<const float*>(a.data) + i;
    const float* right = static_cast<const float*>(b.data) + j;
    add_terms(sum, count,
              [=](int64_t k) { return double{left[k * a_stride]} * right[k * b_stride]; });
  } else {
    add_terms(sum, count,
              [&](int64_t k) { return a.real(i + k * a_stride) * b.real(j + k * b_stride); });
  }
}

inline Estimate plus(const Context& context, const Estimate& a, const Estimate& b) {
  return {
      a.value + b.value,
      a.slack + b.slack + context.arithmetic.slack((magnitude(a.value) + magnitude(b.value)) / 4)};
}

inline Estimate times(const Context& context, const Estimate& a, const Estimate& b) {
  const double y = a.value * b.value;
  return {y, a.slack * (magnitude(b.value) + b.slack) + b.slack * magnitude(a.value) +
                 context.arithmetic.slack(magnitude(y) / 4)};
}

inline Estimate complement(const Estimate& gate) { return {1 - gate.value, gate.slack}; }

struct Reference {
  static constexpr const char* kModule = "recurrent";
  static constexpr int kStages = 1;
  /// A row for each Unit. A GRU that resets its state before the product has a wave of rows before
  /// each step's own, whose kHidden is the state after the reset.
  enum Column { kHidden, kHiddenSlack, kCell, kCellSlack };

  Kind kind = Kind::kLstm;
  Direction direction = Direction::kForward;
  int64_t steps = 0;
  int64_t items = 0;
  int64_t units = 0;
  bool batch_first = false;
  bool resets_first = false;
  bool coupled = false;  ///< An LSTM's forget gate is 1 minus its input gate.
  double clip = kInfinity;
  std::array<std::array<GateFunction, 3>, 2> functions{};  ///< By direction.
  std::array<Result, 3> results{};

  [[nodiscard]] int64_t directions() const { return direction == Direction::kBoth ? 2 : 1; }
  [[nodiscard]] int64_t wave_rows() const { return directions() * items * units; }

  [[nodiscard]] int64_t table_rows(const Context& context, int /*stage*/) const {
    if (gives_sequence() && results[context.output] == Result::kLastHidden) return 0;
    return steps * waves_per_step() * wave_rows();
  }

  [[nodiscard]] Row table_row(const Context& context, int /*stage*/, int64_t row) const {
    const int64_t wave = row / wave_rows();
    const Unit unit{wave / waves_per_step(), row / units / items % directions(),
                    row / units % items, row % units};
    if (unit.step >= length(context, unit.item)) return {};
    if (kind == Kind::kLstm) return lstm_step(context, unit);
    if (resets_first && wave % 2 == 0) {
      const Estimate reset = times(context, gate(context, unit, 1), hidden_before(context, unit));
      return {reset.value, reset.slack};
    }
    return state(context, kind == Kind::kGru ? gru_step(context, unit) : gate(context, unit, 0));
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Result result = results[context.output];
    const Dims at = context.result().index_of(position);
    Unit unit = batch_first ? Unit{0, at[1], at[0], at[2]} : Unit{0, at[0], at[1], at[2]};
    if (result == Result::kSequence)
      unit = batch_first ? Unit{at[1], at[2], at[0], at[3]} : Unit{at[0], at[1], at[2], at[3]};
    const int64_t taken = length(context, unit.item);
    if (taken < 0) return {0, 0, 0, Exemption::kInvalid};
    // After no step at all, some runtimes give the first state and others zeros.
    if (result != Result::kSequence && taken == 0) return unspecified({});
    if (unit.step >= taken) return {};
    unit.step = result == Result::kSequence ? time_of(context, unit) : taken - 1;
    // The sequence is computed first, and judged in its own right.
    if (result == Result::kLastHidden && gives_sequence())
      return {context.input(context.inputs).real(in_sequence(context, unit))};
    const int column = result == Result::kLastCell ? kCell : kHidden;
    return bounded(
        context, position,
        {context.table(0, row_of(unit), column), context.table(0, row_of(unit), column + 1)});
  }

 private:
  [[nodiscard]] bool gives_sequence() const { return results[0] == Result::kSequence; }
  [[nodiscard]] int64_t waves_per_step() const { return resets_first ? 2 : 1; }

  /// Whether each step is judged from the side's own previous hidden state.
  [[nodiscard]] bool follows_output(const Context& context) const {
    return context.judging && gives_sequence();
  }

  [[nodiscard]] int64_t row_of(const Unit& unit) const {
    return ((unit.step + 1) * waves_per_step() - 1) * wave_rows() +
           (unit.direction * items + unit.item) * units + unit.index;
  }

  /// The steps of one batch item, or -1 if that number is out of range.
  [[nodiscard]] int64_t length(const Context& context, int64_t item) const {
    const int64_t given = context.has(kLengths) ? to_integer(context.value(kLengths, item)) : steps;
    return given < 0 || given > steps ? -1 : given;
  }

  /// The position in the sequence of the unit's step. It also gives the step of a position.
  [[nodiscard]] int64_t time_of(const Context& context, const Unit& unit) const {
    const bool backwards = direction == Direction::kReverse || unit.direction == 1;
    return backwards ? length(context, unit.item) - 1 - unit.step : unit.step;
  }

  [[nodiscard]] int64_t in_sequence(const Context& context, const Unit& unit) const {
    const int64_t time = time_of(context, unit);
    return context.input(context.inputs)
        .at(batch_first ? Dims{unit.item, time, unit.direction, unit.index}
                        : Dims{time, unit.direction, unit.item, unit.index});
  }

  [[nodiscard]] double first_state(const Context& context, Input input, const Unit& unit) const {
    if (!context.has(input)) return 0;
    const Operand& states = context.input(input);
    return states.real(states.at(batch_first ? Dims{unit.item, unit.direction, unit.index}
                                             : Dims{unit.direction, unit.item, unit.index}));
  }

  /// A kernel may pass on more bits than a 16-bit output holds. This is 8 deviations of that
  /// rounding.
  static double unseen(const Context& context, double hidden) {
    const FloatFormat& format = context.arithmetic.result;
    return format.is_narrow() ? kNoiseMultiple * format.spacing(hidden) / math::sqrt(12) : 0;
  }

  /// Calls use(state), where state(i) is the hidden state of unit i before the step.
  template <class Use>
  void with_state_before(const Context& context, Unit unit, const Use& use) const {
    unit.index = 0;
    if (unit.step-- == 0) {
      use([&](int64_t i) {
        return Estimate{first_state(context, kFirstHidden, {0, unit.direction, unit.item, i})};
      });
    } else if (follows_output(context)) {
      const Operand& y = context.input(context.inputs);
      const int64_t start = in_sequence(context, unit);
      use([&](int64_t i) {
        const double hidden = y.real(start + i * y.strides[3]);
        return Estimate{hidden, unseen(context, hidden)};
      });
    } else {
      use(rows_from(context, row_of(unit)));
    }
  }

  struct StoredStates {
    const Context& context;
    int64_t first;

    Estimate operator()(int64_t i) const {
      return {context.table(0, first + i, kHidden), context.table(0, first + i, kHiddenSlack)};
    }
  };
  static StoredStates rows_from(const Context& context, int64_t first) { return {context, first}; }

  [[nodiscard]] Estimate hidden_before(const Context& context, const Unit& unit) const {
    Estimate own;
    with_state_before(context, unit, [&](const auto& state) { own = state(unit.index); });
    return own;
  }

  enum Terms { kOfInput = 1, kOfState = 2, kOfResetState = 4 };

  /// The sum of some of a gate's terms, with their biases. The state's errors add up like noise.
  [[nodiscard, gnu::noinline]] Estimate gate_sum(const Context& context, const Unit& unit, int gate,
                                                 unsigned terms) const {
    const int64_t row = gate * units + unit.index;
    Sum sum;
    const auto add_bias = [&](int64_t half) {
      if (!context.has(kBias)) return;
      sum.add(context.value(kBias, (2 * unit.direction + half) * context.input(kW).shape[1] + row));
    };
    if ((terms & kOfInput) != 0) {
      const Operand& x = context.input(kX);
      const Operand& w = context.input(kW);
      const int64_t time = time_of(context, unit);
      const int64_t from = x.at(batch_first ? Dims{unit.item, time} : Dims{time, unit.item});
      add_products(sum, w, w.at(Dims{unit.direction, row}), x, from);
      add_bias(0);
    }
    double inherited = 0;
    const auto add_state = [&](const auto& state) {
      const Operand& r = context.input(kR);
      const int64_t weights = r.at(Dims{unit.direction, row});
      add_terms(sum, units, [&](int64_t k) {
        const double weight = r.real(weights + k * r.strides[2]);
        const Estimate hidden = state(k);
        inherited += math::square(weight * hidden.slack);
        return weight * hidden.value;
      });
      add_bias(1);
    };
    if ((terms & kOfState) != 0) with_state_before(context, unit, add_state);
    if ((terms & kOfResetState) != 0)
      add_state(rows_from(context, row_of(unit) - wave_rows() - unit.index));
    const double own = sum.slack(context.arithmetic);
    return {sum.total, math::sqrt(own * own + inherited)};
  }

  [[nodiscard]] Estimate gate(const Context& context, const Unit& unit, int number) const {
    return functions[unit.direction][0].of(
        context, gate_sum(context, unit, number, kOfInput | kOfState), clip);
  }

  /// The gates are in the order update, reset, candidate.
  [[nodiscard]] Estimate gru_step(const Context& context, const Unit& unit) const {
    const Estimate update = gate(context, unit, 0);
    Estimate sum = gate_sum(context, unit, 2, resets_first ? kOfInput | kOfResetState : kOfInput);
    if (!resets_first)
      sum = plus(context, sum,
                 times(context, gate(context, unit, 1), gate_sum(context, unit, 2, kOfState)));
    const Estimate candidate = functions[unit.direction][1].of(context, sum, clip);
    const Estimate before = hidden_before(context, unit);
    // The update gate's error moves the result only as far as the two values are apart.
    const Estimate exact{update.value};
    Estimate hidden =
        plus(context, times(context, complement(exact), candidate), times(context, exact, before));
    hidden.slack += update.slack * (magnitude(before.value - candidate.value) + before.slack +
                                    candidate.slack) +
                    context.arithmetic.slack(magnitude(candidate.value) / 2);
    return hidden;
  }

  /// The gates are in the order input, output, forget, candidate.
  [[nodiscard]] Row lstm_step(const Context& context, const Unit& unit) const {
    const GateFunction& of_candidate = functions[unit.direction][1];
    const GateFunction& of_cell = functions[unit.direction][2];
    const auto opening = [&](int number, const Estimate& cell) {
      Estimate sum = gate_sum(context, unit, number, kOfInput | kOfState);
      if (context.has(kPeepholes))
        sum = plus(
            context, sum,
            times(context,
                  {context.value(kPeepholes, (unit.direction * 3 + number) * units + unit.index)},
                  cell));
      return functions[unit.direction][0].of(context, sum, clip);
    };
    const int64_t earlier = row_of(unit) - wave_rows();
    const Estimate before = unit.step == 0 ? Estimate{first_state(context, kFirstCell, unit)}
                                           : Estimate{context.table(0, earlier, kCell),
                                                      context.table(0, earlier, kCellSlack)};
    const Estimate input = opening(0, before);
    const Estimate forget = coupled ? complement(input) : opening(2, before);
    const Estimate candidate =
        of_candidate.of(context, gate_sum(context, unit, 3, kOfInput | kOfState), clip);
    Estimate cell = plus(context, times(context, forget, before), times(context, input, candidate));
    const Estimate output = opening(1, cell);
    Row row = state(context, times(context, output, of_cell.of(context, cell)));
    if (follows_output(context) && of_cell.kind == GateFunction::kTanh)
      cell = as_shown(context, unit, cell, output);
    row[kCell] = cell.value;
    row[kCellSlack] = cell.slack;
    return row;
  }

  /// The side's hidden state is output * tanh(cell), and so shows its cell state unless the gate is
  /// shut or tanh is flat. Keeping only the values that fit it stops the cell's slack from growing.
  [[nodiscard]] Estimate as_shown(const Context& context, const Unit& unit, const Estimate& cell,
                                  const Estimate& output) const {
    const double hidden = context.input(context.inputs).real(in_sequence(context, unit));
    const double least_open = magnitude(output.value) - output.slack;
    if (!(least_open > 0)) return cell;
    const double shown = hidden / output.value;
    const double rounding =
        context.arithmetic.slack(magnitude(hidden) / 4) + context.arithmetic.result.spacing(hidden);
    const double slack =
        (rounding + magnitude(shown) * output.slack) / least_open + context.arithmetic.slack(1);
    const auto inverse = [](double y) {
      return magnitude(y) < 1 ? math::log1p(2 * y / (1 - y)) / 2 : y * kInfinity;
    };
    const double low = math::max(cell.value - cell.slack, inverse(shown - slack));
    const double high = math::min(cell.value + cell.slack, inverse(shown + slack));
    return low <= high
               ? Estimate{(low + high) / 2,
                          (high - low) / 2 + context.arithmetic.slack(magnitude(cell.value) / 4)}
               : cell;
  }

  /// A run passes on the hidden state that it stores.
  [[nodiscard]] Row state(const Context& context, const Estimate& hidden) const {
    if (!context.judging) return {round_to(context.arithmetic.result, hidden.value)};
    return {hidden.value, hidden.slack + (gives_sequence() ? 0 : unseen(context, hidden.value))};
  }

  /// Caps the slack, so that no wide bound passes an element. What only the wider one allows is not
  /// judged.
  [[nodiscard]] Estimate bounded(const Context& context, int64_t position,
                                 Estimate estimate) const {
    const Arithmetic& arithmetic = context.arithmetic;
    if (!is_finite(estimate.value)) return unspecified(estimate);
    const bool coarse = arithmetic.result.is_narrow() || arithmetic.operand_roundoff > 0;
    const double cap = math::max(magnitude(estimate.value), 1.0) * (coarse ? 0x1p-4 : 0x1p-11);
    // Without the sequence, errors that were taken for independent may add up over the steps.
    const double widest = estimate.slack * (gives_sequence() ? 1 : static_cast<double>(steps));
    estimate.slack = math::min(cap, estimate.slack);
    return doubtful_up_to(context, position, estimate, widest);
  }
};

#ifndef __CUDA_ARCH__
namespace {

GateFunction named_function(const Signature& signature, const std::string& name) {
  static const std::vector<std::pair<std::string, GateFunction>> kFunctions{
      {"sigmoid", {GateFunction::kSigmoid}},
      {"tanh", {GateFunction::kTanh}},
      {"relu", {GateFunction::kRelu}},
      {"softsign", {GateFunction::kSoftsign}},
      {"softplus", {GateFunction::kSoftplus}},
      {"leakyrelu", {GateFunction::kLeakyRelu, 0.01}},
      {"thresholdedrelu", {GateFunction::kThresholdedRelu, 1}},
      {"elu", {GateFunction::kElu, 1}},
      {"affine", {GateFunction::kAffine, 1, 0}},
      {"scaledtanh", {GateFunction::kScaledTanh, 1, 1}},
      {"hardsigmoid", {GateFunction::kHardSigmoid, 0.2, 0.5}}};
  for (const auto& [known, function] : kFunctions) {
    if (known == name) return function;
  }
  signature.reject("there is no activation '{}'", printable(name));
}

/// Each function that has parameters takes the next of `alphas` and `betas`, as long as those last.
void read_functions(Signature& signature, Reference& reference) {
  const auto each = static_cast<size_t>(reference.kind) + 1;
  const size_t count = each * static_cast<size_t>(reference.directions());
  std::vector<std::string> names;
  for (size_t i = 0; i < count; ++i)
    names.emplace_back(each > 1 && i % each == 0 ? "sigmoid" : "tanh");
  if (signature.has("activations")) names = parts_between(signature.word("activations"), ',');
  // ONNX's default for a plain layer names two, even for one direction.
  if (each == 1 && names.size() == 2) names.resize(count);
  if (names.size() != count) signature.reject("it needs {} activations", count);
  const auto parameters = [&](const char* name) {
    std::vector<double> values =
        signature.has(name) ? signature.reals(name) : std::vector<double>{};
    std::ranges::reverse(values);
    return values;
  };
  const auto take = [](std::vector<double>& values, double& parameter) {
    if (values.empty()) return;
    parameter = values.back();
    values.pop_back();
  };
  std::vector<double> alphas = parameters("alphas");
  std::vector<double> betas = parameters("betas");
  for (size_t i = 0; i < count; ++i) {
    GateFunction& function = reference.functions.at(i / each).at(i % each) =
        named_function(signature, names[i]);
    if (function.kind >= GateFunction::kLeakyRelu) take(alphas, function.alpha);
    if (function.kind >= GateFunction::kAffine) take(betas, function.beta);
  }
}

void expect_operand(const Signature& signature, Input input, const char* name, const Shape& shape) {
  if (!signature.has_input(input)) return;
  const TensorType wanted{input == kLengths ? DType::kInt32 : signature.input(kX).dtype, shape};
  if (type_of(signature.input(input)) != wanted)
    signature.reject("{} must be {}", name, type_text(wanted));
}

Reference read_layer(Signature& signature, Kind kind) {
  signature.expect_inputs(3, 1 + (kind == Kind::kLstm ? kPeepholes : kFirstHidden));
  if (signature.rank(kX) != 3 || signature.rank(kR) != 3)
    signature.reject("x and the weights need 3 dimensions");
  const Shape x = signature.shape(kX);
  const bool batch_first = signature.flag("batch_first");
  Reference reference{
      .kind = kind,
      .direction =
          signature.choice<Direction>("direction", {"forward", "reverse", "bidirectional"}),
      .steps = x[batch_first ? 1 : 0],
      .items = x[batch_first ? 0 : 1],
      .units = signature.integers("hidden_size", 1, 1, signature.shape(kR)[2]).front(),
      .batch_first = batch_first,
      .resets_first = kind == Kind::kGru && !signature.flag("linear_before_reset"),
      .coupled = kind == Kind::kLstm && signature.flag("input_forget"),
      .clip = signature.real("clip", kInfinity)};
  if (!(reference.clip > 0)) signature.reject("'clip' must be above 0");
  read_functions(signature, reference);
  return reference;
}

Plan plan(Signature& signature, Kind kind) {
  Reference reference = read_layer(signature, kind);
  const DType dtype = signature.float_dtype(kX, kX + 1);
  const int64_t directions = reference.directions();
  const int64_t units = reference.units;
  const int64_t rows = std::array{1, 3, 4}.at(static_cast<size_t>(kind)) * units;
  const Shape state = reference.batch_first ? Shape{reference.items, directions, units}
                                            : Shape{directions, reference.items, units};
  expect_operand(signature, kW, "the input's weights", {directions, rows, signature.shape(kX)[2]});
  expect_operand(signature, kR, "the state's weights", {directions, rows, units});
  expect_operand(signature, kBias, "the bias", {directions, 2 * rows});
  expect_operand(signature, kLengths, "the lengths", {reference.items});
  expect_operand(signature, kFirstHidden, "the first hidden state", state);
  expect_operand(signature, kFirstCell, "the first cell state", state);
  expect_operand(signature, kPeepholes, "the peepholes", {directions, 3 * units});

  Shape sequence = state;
  sequence.insert(sequence.begin() + (reference.batch_first ? 1 : 0), reference.steps);
  std::vector<OutputType> outputs;
  const auto offer = [&](const char* name, Result result, const Shape& shape) {
    if (!signature.flag(name, true)) return;
    reference.results.at(outputs.size()) = result;
    outputs.push_back({{dtype, shape}});
  };
  offer("sequence", Result::kSequence, sequence);
  offer("last_hidden", Result::kLastHidden, state);
  if (kind == Kind::kLstm) offer("last_cell", Result::kLastCell, state);
  if (outputs.empty()) signature.reject("it needs an output");
  Plan result(reference, outputs);
  result.inner_products = true;
  result.doubt =
      "its rounding errors may have grown too large to tell from a fault, or its sequence's length "
      "is out of range";
  return result;
}

}  // namespace

std::vector<OpDefinition> definitions() { return define_kinds({"rnn", "gru", "lstm"}, plan); }
#endif

}  // namespace firstdiff::ops::recurrent
