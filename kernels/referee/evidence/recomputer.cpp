#include "kernels/referee/evidence/recomputer.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>

#include "base/parallel.h"
#include "kernels/referee/evidence/operand_reader.h"
#include "kernels/run/invocation.h"

namespace firstdiff {

/// Computes the rows of a stage's table on demand, since those from the GPU may be wrong.
class LazyTable final : public ElementSource {
 public:
  LazyTable(const Invocation& invocation, int stage) : invocation_(invocation), stage_(stage) {}

  uint64_t bits(int64_t offset) override {
    const int64_t index = offset / kRowWidth;
    if (!rows_.contains(index)) compute(index);
    return bits_of(rows_[index][offset % kRowWidth]);
  }

 private:
  /// A recurrence is computed from its start, since recursing through it would overflow the stack.
  void compute(int64_t index) {
    const Kernel& kernel = *invocation_.kernel;
    const void* op = invocation_.reference.data();
    const int64_t wave = kernel.wave_rows == nullptr ? index + 1 : kernel.wave_rows(op);
    int64_t row = index;
    while (row >= wave && !rows_.contains(row - wave)) row -= wave;
    for (; row <= index; row += wave)
      rows_[row] = kernel.table_row(op, invocation_.context(), stage_, row);
  }

  const Invocation& invocation_;
  int stage_;
  std::unordered_map<int64_t, Row> rows_;
};

namespace {

std::vector<std::unique_ptr<OperandPages>> pages_for(Memory& memory, const Call& call) {
  std::vector<std::unique_ptr<OperandPages>> pages;
  if (memory.is_host()) return pages;
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) pages.push_back(std::make_unique<OperandPages>(memory, view));
  }
  return pages;
}

}  // namespace

/// What one thread needs. Elements under one arithmetic share the rows of its tables.
class Recomputer::PerThread {
 public:
  explicit PerThread(const Recomputer& recomputer)
      : plan_(recomputer.plan_), call_(recomputer.call_) {
    for (const auto* views : {&call_.inputs, &call_.outputs}) {
      for (const View& view : *views)
        readers.emplace_back(
            view, recomputer.pages_.empty() ? nullptr : recomputer.pages_[readers.size()].get());
    }
  }

  Result at(Place place, const Arithmetic& arithmetic) {
    const Context context = context_for(static_cast<int>(place.output), arithmetic);
    const Estimate estimate =
        plan_.kernel->element(plan_.reference.data(), context, place.position);
    const ElementVerdict verdict = judge_element(context, estimate, place.position);
    Result result{.element = {place, context.under_test(place.position).value, estimate.value},
                  .right = verdict.right,
                  .emulated = estimate.value,
                  .doubtful = verdict.invalid};
    if (is_float(context.result().dtype) && is_finite(estimate.value)) {
      result.element.allowed = as_accepted(arithmetic, estimate).slack;
      if (!arithmetic.acceptance.by_tolerance)
        result.element.allowed += arithmetic.result.spacing(estimate.value) / 2;
    }
    return result;
  }

  void forget_rows() { invocation_.reset(); }

  std::deque<OperandReader> readers;  ///< The inputs, then the outputs.

 private:
  Context context_for(int output, const Arithmetic& arithmetic) {
    if (invocation_ && invocation_->settings.output == output &&
        invocation_->settings.arithmetic == arithmetic) {
      return invocation_->context();
    }
    tables_.clear();
    Invocation& invocation = invocation_.emplace(bind(plan_, call_, output, arithmetic, true));
    for (size_t i = 0; i < invocation.operands.size(); ++i) {
      ElementSource*& source = invocation.operands[i].source;
      if (i < readers.size()) {
        source = &readers[i];
      } else {
        source = &tables_.emplace_back(invocation, static_cast<int>(tables_.size()));
      }
    }
    return invocation.context();
  }

  const Plan& plan_;
  const Call& call_;
  std::optional<Invocation> invocation_;
  std::deque<LazyTable> tables_;
};

bool is_large_norm(const Plan& plan, const Call& call) {
  constexpr int64_t kFewestElements = 1 << 18;
  return plan.moments && call.inputs.front().count() >= kFewestElements;
}

std::vector<Place> spread_places(int output, int64_t size, int64_t most) {
  const int64_t count = std::min(size, most);
  std::vector<Place> places;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t stretch = size / count;
    places.push_back({output, i * stretch + i * 7919 % stretch});
  }
  return places;
}

Arithmetic evidence_arithmetic(const Call& call, Place place) {
  return plain_arithmetic(call.outputs.at(place.output).dtype);
}

Recomputer::Recomputer(Memory& memory, const Plan& plan, const Call& call)
    : plan_(plan),
      call_(call),
      pages_(pages_for(memory, call)),
      main_thread_(std::make_unique<PerThread>(*this)) {}

Recomputer::Recomputer(const std::vector<OperandExcerpt>& excerpts, const Plan& plan,
                       const Call& call)
    : plan_(plan), call_(call), main_thread_(std::make_unique<PerThread>(*this)) {
  for (OperandReader& reader : main_thread_->readers) reader.mode = OperandReader::Mode::kExcerpt;
  for (const OperandExcerpt& excerpt : excerpts) {
    for (size_t i = 0; i < excerpt.offsets.size(); ++i) {
      main_thread_->readers.at(excerpt.operand).seen[excerpt.offsets[i]] = excerpt.bits.at(i);
    }
  }
}

Recomputer::~Recomputer() = default;

int64_t Recomputer::effort() const {
  constexpr int64_t kPageEffort = 512;
  int64_t total = 0;
  for (const OperandReader& reader : main_thread_->readers) total += reader.reads;
  for (const auto& pages : pages_) total += pages->fetches() * kPageEffort;
  return total;
}

bool Recomputer::is_worth_threads(int64_t places) const {
  constexpr int64_t kFewestTerms = 32768;
  if (places <= 1 || main_thread_->readers.front().mode != OperandReader::Mode::kPlain)
    return false;
  if (plan_.kernel->product == nullptr) return is_large_norm(plan_, call_);
  return plan_.kernel->product->size(plan_.reference.data()).depth >= kFewestTerms / places;
}

std::vector<Recomputer::Result> Recomputer::compute(std::span<const Place> places,
                                                    const Arithmetic& arithmetic) {
  std::vector<Result> results(places.size());
  if (is_worth_threads(std::ssize(places))) {
    std::vector<std::optional<PerThread>> states(thread_count());
    parallel_for(std::ssize(places), [&](int64_t item, int slot) {
      PerThread& state = states[slot] ? *states[slot] : states[slot].emplace(*this);
      results[item] = state.at(places[item], arithmetic);
    });
  } else {
    for (size_t i = 0; i < places.size(); ++i) results[i] = main_thread_->at(places[i], arithmetic);
  }
  for (const Result& result : results) {
    if (arithmetic == evidence_arithmetic(call_, result.element.place))
      truths_[result.element.place] = result.element.reference;
  }
  return results;
}

std::vector<Recomputer::Result> Recomputer::at(std::span<const Place> places,
                                               const Arithmetic& arithmetic) {
  std::vector<Result> results = compute(places, arithmetic);
  if (!arithmetic.narrowing) return results;
  // Report the true result, not the emulated one. A product has only one output.
  std::vector<Place> unknown;
  std::ranges::copy_if(places, std::back_inserter(unknown),
                       [&](const Place& place) { return !truths_.contains(place); });
  if (!unknown.empty()) compute(unknown, evidence_arithmetic(call_, unknown.front()));
  for (Result& result : results) {
    result.element.reference = truths_.at(result.element.place);
    result.element.allowed += magnitude(result.element.reference - result.emulated);
  }
  return results;
}

Recomputer::Result Recomputer::at(Place place, const Arithmetic& arithmetic) {
  return at(std::span(&place, 1), arithmetic).front();
}

std::vector<OperandExcerpt> Recomputer::evidence(Place place) {
  main_thread_->forget_rows();  // Cached rows would not read their operands again.
  for (OperandReader& reader : main_thread_->readers) reader.mode = OperandReader::Mode::kLogging;
  at(place, evidence_arithmetic(call_, place));
  std::vector<OperandExcerpt> excerpts;
  size_t total = 0;
  for (int64_t operand = 0; OperandReader & reader : main_thread_->readers) {
    OperandExcerpt excerpt{.operand = operand++};
    for (const auto& [offset, bits] : reader.seen) {
      excerpt.offsets.push_back(offset);
      excerpt.bits.push_back(bits);
    }
    total += excerpt.bits.size();
    if (!excerpt.bits.empty()) excerpts.push_back(std::move(excerpt));
    reader.mode = OperandReader::Mode::kPlain;
    reader.seen.clear();
  }
  return total > OperandReader::kMostSeen ? std::vector<OperandExcerpt>{} : excerpts;
}

}  // namespace firstdiff
