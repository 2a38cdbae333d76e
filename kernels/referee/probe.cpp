#include "kernels/referee/probe.h"

#include <deque>
#include <unordered_map>

#include "kernels/invocation.h"

namespace firstdiff {

constexpr size_t kMostEvidence = 32768;

class OperandReader final : public ElementSource {
 public:
  OperandReader(Memory* memory, const View& view) : memory_(memory), view_(view) {}

  uint64_t bits(int64_t offset) override {
    ++effort;
    if (memory_ == nullptr) return seen.at(offset);
    const uint64_t value = memory_->is_host() ? view_.bits(offset) : fetch(offset);
    if (logging && seen.size() <= kMostEvidence) seen.emplace(offset, value);
    return value;
  }

  bool logging = false;
  int64_t effort = 0;
  std::map<int64_t, uint64_t> seen;

 private:
  static constexpr int64_t kPageBytes = 8192;
  static constexpr size_t kMostPages = 8192;
  static constexpr int64_t kPageEffort = 512;

  uint64_t fetch(int64_t offset) {
    const int64_t byte = offset * size_of(view_.dtype);
    const int64_t start = byte - byte % kPageBytes;
    if (pages_.size() > kMostPages) pages_.clear();
    std::vector<std::byte>& page = pages_[start];
    if (page.empty()) {
      effort += kPageEffort;
      page.resize(static_cast<size_t>(std::min(kPageBytes, reach_of(view_) - start)));
      memory_->download(page, static_cast<const std::byte*>(view_.data) + start);
    }
    return load_bits(page.data(), view_.dtype, (byte - start) / size_of(view_.dtype));
  }

  Memory* memory_;
  View view_;
  std::unordered_map<int64_t, std::vector<std::byte>> pages_;
};

/// Computes the rows of a stage's table as they are asked for, trusting none from the GPU.
class LazyTable final : public ElementSource {
 public:
  LazyTable(const Invocation& invocation, int stage) : invocation_(invocation), stage_(stage) {}

  uint64_t bits(int64_t offset) override {
    const int64_t index = offset / kRowWidth;
    if (!rows_.contains(index)) {
      rows_[index] = invocation_.kernel->table_row(invocation_.reference.data(),
                                                   invocation_.context(), stage_, index);
    }
    return bits_of(rows_[index][offset % kRowWidth]);
  }

 private:
  const Invocation& invocation_;
  int stage_;
  std::unordered_map<int64_t, Row> rows_;
};

namespace {

std::vector<std::unique_ptr<OperandReader>> readers_for(Memory* memory, const Call& call) {
  std::vector<std::unique_ptr<OperandReader>> readers;
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views)
      readers.push_back(std::make_unique<OperandReader>(memory, view));
  }
  return readers;
}

}  // namespace

/// One output under one arithmetic. Elements share the rows of its tables.
struct Probe::Binding {
  Invocation invocation;
  std::deque<LazyTable> tables;
};

Arithmetic evidence_arithmetic(const Call& call, Place place) {
  return plain_arithmetic(call.outputs.at(place.output).dtype);
}

Probe::Probe(Memory& memory, const Plan& plan, const Call& call)
    : plan_(plan), call_(call), readers_(readers_for(&memory, call)) {}

Probe::Probe(const std::vector<OperandExcerpt>& excerpts, const Plan& plan, const Call& call)
    : plan_(plan), call_(call), readers_(readers_for(nullptr, call)) {
  for (const OperandExcerpt& excerpt : excerpts) {
    for (size_t i = 0; i < excerpt.offsets.size(); ++i) {
      readers_.at(excerpt.operand)->seen[excerpt.offsets[i]] = excerpt.bits.at(i);
    }
  }
}

Probe::~Probe() = default;

int64_t Probe::effort() const {
  int64_t total = 0;
  for (const auto& reader : readers_) total += reader->effort;
  return total;
}

Context Probe::context_for(int output, const Arithmetic& arithmetic) {
  if (binding_ && binding_->invocation.settings.output == output &&
      binding_->invocation.settings.arithmetic == arithmetic) {
    return binding_->invocation.context();
  }
  binding_ = std::make_unique<Binding>();
  auto& [invocation, tables] = *binding_;
  invocation = bind(plan_, call_, output, arithmetic, true);
  for (size_t i = 0; i < invocation.operands.size(); ++i) {
    ElementSource*& source = invocation.operands[i].source;
    if (i < readers_.size()) {
      source = readers_[i].get();
    } else {
      source = &tables.emplace_back(invocation, static_cast<int>(tables.size()));
    }
  }
  return invocation.context();
}

Probe::Result Probe::at(Place place, const Arithmetic& arithmetic) {
  const Context context = context_for(static_cast<int>(place.output), arithmetic);
  const Estimate estimate = plan_.kernel->element(plan_.reference.data(), context, place.position);
  Result result{.element = {place, context.under_test(place.position).value, estimate.value},
                .right = rule(context, estimate, place.position).right,
                .emulated = estimate.value};
  if (is_float(context.result().dtype) && is_finite(estimate.value)) {
    result.element.allowed = arithmetic.overridden
                                 ? within_tolerance(arithmetic, estimate).slack
                                 : estimate.slack + arithmetic.result.spacing(estimate.value) / 2;
  }
  if (arithmetic.narrowing != Narrowing::kNone) {  // Report the true result, not the emulated one.
    Arithmetic exact = arithmetic;
    exact.narrowing = Narrowing::kNone;
    result.element.reference = at(place, exact).element.reference;
    result.element.allowed += magnitude(result.element.reference - estimate.value);
  }
  return result;
}

std::vector<OperandExcerpt> Probe::evidence(Place place) {
  binding_.reset();  // Rows that are at hand would not be read again.
  for (const auto& reader : readers_) reader->logging = true;
  at(place, evidence_arithmetic(call_, place));
  std::vector<OperandExcerpt> excerpts;
  size_t total = 0;
  for (int64_t operand = 0; const auto& reader : readers_) {
    OperandExcerpt excerpt{.operand = operand++};
    for (const auto& [offset, bits] : reader->seen) {
      excerpt.offsets.push_back(offset);
      excerpt.bits.push_back(bits);
    }
    total += excerpt.bits.size();
    if (!excerpt.bits.empty()) excerpts.push_back(std::move(excerpt));
    reader->logging = false;
    reader->seen.clear();
  }
  return total > kMostEvidence ? std::vector<OperandExcerpt>{} : excerpts;
}

}  // namespace firstdiff
