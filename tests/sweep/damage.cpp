#include "tests/sweep/damage.h"

#include "kernels/core/generate.h"
#include "kernels/core/views.h"

namespace firstdiff::sweep {
namespace {

std::vector<double> squared(std::vector<double> values) {
  for (double& value : values) value *= value;
  return values;
}

}  // namespace

Damager::Damager(Backend& backend, const Case& tried, const testing::LayerBench& bench)
    : case_(tried),
      wide_(backend, tried.spec, DType::kFloat64),
      x_(bench.read(bench.input(0))),
      w_(bench.read(bench.input(1))),
      healthy_(bench.read(bench.output())),
      exact_(in_float64(x_, w_)) {
  const std::vector<double> squares = in_float64(squared(x_), squared(w_));
  const auto depth =
      static_cast<double>(std::ssize(w_)) / static_cast<double>(bench.output().shape[1]);
  const double noise = (tried.mode == Mode::kTf32 ? 0x1p-11 : 0) + 0x1p-24 * math::sqrt(depth);
  const FloatFormat format = format_of(tried.dtype());
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double y = magnitude(exact_[i]);
    likely_.push_back(format.roundoff() * y + noise * (math::sqrt(squares[i]) + y) +
                      format.spacing(0));
  }
}

int64_t Damager::below(int64_t end) {
  return static_cast<int64_t>(random_fraction(~case_.seed, draws_++) * static_cast<double>(end));
}

std::vector<double> Damager::in_float64(const std::vector<double>& x,
                                        const std::vector<double>& w) {
  wide_.write(wide_.input(0), x);
  wide_.write(wide_.input(1), w);
  wide_.run();
  return wide_.read(wide_.output());
}

std::vector<double> Damager::dropped(Damage damage) {
  const Operand w = operand_of(wide_.input(1));
  const int64_t taps = w.span(2, w.rank);
  const int axis = case_.spec.op == "conv" ? 1 : 0;
  const int64_t channel = below(w.shape[axis]);
  const int64_t tap = below(taps);
  std::vector<double> part = w_;
  for (int64_t i = 0; i < w.size; ++i) {
    const bool in_channel = damage == Damage::kTap || w.index_of(i)[axis] == channel;
    const bool in_tap = damage == Damage::kChannel || i % taps == tap;
    part[i] = in_channel && in_tap ? -part[i] : 0;
  }
  return damage == Damage::kTerm || taps > 1 ? in_float64(x_, part) : std::vector<double>{};
}

std::vector<double> Damager::misplaced(Damage damage) {
  const int64_t count = std::ssize(exact_);
  const int64_t length = std::min(count, 1 + below(64));
  const int64_t first = damage == Damage::kTail ? count - length : below(count - length + 1);
  std::vector<double> change(exact_.size());
  for (int64_t i = first; i < first + length; ++i) {
    const int64_t from = damage == Damage::kShiftedTile ? i + 1 : i + count / 2;
    change[i] = (damage == Damage::kTail ? 0 : exact_[from % count]) - exact_[i];
  }
  return change;
}

std::vector<double> Damager::with_flipped_bit(double size) {
  const DType dtype = case_.dtype();
  std::vector<double> output = healthy_;
  const int64_t at = below(std::ssize(output));
  for (unsigned bit = 0; bit < 8 * firstdiff::size_of(dtype); ++bit) {
    output[at] = decode(dtype, encode(dtype, healthy_[at]) ^ uint64_t{1} << bit);
    if (magnitude(output[at] - healthy_[at]) * 1.4 >= size * likely_[at]) break;
  }
  return output;
}

std::vector<double> Damager::with_half_sums() {
  const int64_t depth = wide_.input(1).shape[0];
  const int64_t columns = wide_.input(1).shape[1];
  if (case_.spec.op != "matmul" || firstdiff::size_of(case_.dtype()) != 2 || depth > 4096)
    return {};
  const FloatFormat format = format_of(case_.dtype());
  const int64_t group = int64_t{1} << below(5);
  std::vector<double> output(exact_.size());
  for (int64_t i = 0; double& sum : output) {
    for (int64_t k = 0; k < depth; ++k) {
      sum += x_[i / columns * depth + k] * w_[k * columns + i % columns];
      if ((k + 1) % group == 0 || k + 1 == depth) sum = round_to(format, sum);
    }
    ++i;
  }
  return output;
}

std::vector<double> Damager::damaged(Damage damage, double size) {
  if (damage == Damage::kBit) return with_flipped_bit(size);
  if (damage == Damage::kHalfSums) return with_half_sums();
  std::vector<double> output = damage <= Damage::kChannel ? dropped(damage) : misplaced(damage);
  double natural = 0;
  for (size_t i = 0; i < output.size(); ++i)
    natural = std::max(natural, magnitude(output[i]) / likely_[i]);
  if (natural < 1e-3) return {};  // Equal values, shifted.
  for (size_t i = 0; i < output.size(); ++i) {
    output[i] = round_to(format_of(case_.dtype()), healthy_[i] + output[i] * size / natural);
  }
  return output;
}

double Damager::size_of(const std::vector<double>& output) const {
  double size = 0;
  for (size_t i = 0; i < output.size(); ++i) {
    if (output[i] == healthy_[i]) continue;
    size = is_finite(output[i]) ? std::max(size, magnitude(output[i] - healthy_[i]) / likely_[i])
                                : kInfinity;
  }
  return size;
}

}  // namespace firstdiff::sweep
