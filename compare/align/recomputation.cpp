#include "compare/align/recomputation.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/enum_names.h"
#include "capture/run/precision.h"
#include "kernels/core/views.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/run/work.h"
#include "kernels/shapes/catalog.h"
#include "kernels/shapes/op.h"

namespace firstdiff::align {
namespace {

constexpr size_t kBytesKept = size_t{512} << 20U;

/// Without `out_dtype`, an op's result has the dtype of its first operand.
Layer in_float64(const Layer& layer, const Call& call) {
  Layer wide{.name = layer.name, .op = layer.op};
  const bool follows_operand = layer.op != "for_each" && !call.inputs.empty() &&
                               call.inputs.front().dtype == DType::kFloat64;
  for (const auto& [name, value] : layer.attributes) {
    const std::optional<DType> dtype = named_dtype(value);
    if (!dtype || !is_float(*dtype)) {
      wide.attributes[name] = value;
    } else if (name != "out_dtype" || !follows_operand) {
      wide.attributes[name] = name_of(DType::kFloat64);
    }
  }
  return wide;
}

void round_to(DType dtype, Held& held) {
  if (!is_float(dtype) || held.view.dtype != DType::kFloat64) return;
  for (double& x : std::span(static_cast<double*>(held.view.data), held.view.count()))
    x = decode(dtype, encode(dtype, x));
}

}  // namespace

Recomputation::Recomputation(const Runs& runs, const Links& links, const Sources& sources,
                             Both<size_t> side_and_supplier)
    : runs_(runs),
      links_(links),
      sources_(sources),
      side_(side_and_supplier[0]),
      supplier_(side_and_supplier[1]),
      backend_(make_cpu_backend()),
      most_bytes_(kBytesKept) {}

std::optional<std::pair<size_t, TensorId>> Recomputation::stand_in(TensorId write) const {
  const Run& run = runs_[side_];
  const Link& link = links_.of(side_, write);
  const TensorId supplied = side_ == supplier_ ? write : link.partner;
  if (agrees(link.standing) && runs_[supplier_].bundle().values(supplied) &&
      held_dtype(runs_[supplier_].tensor(supplied).type.dtype) ==
          held_dtype(run.tensor(write).type.dtype))
    return std::pair(supplier_, supplied);
  const int64_t layer = run.writer(write);
  const bool is_given =
      layer == kNoLayer || (!is_known_op(run.layer(layer).op) &&
                            (!run.carries_data(write) || is_reused(run.layer(layer))));
  return is_given ? std::optional(std::pair(side_, write)) : std::nullopt;
}

std::optional<Recomputation::Job> Recomputation::job_for(TensorId view) const {
  const Run& run = runs_[side_];
  std::set<int64_t> layers;
  for (std::vector<TensorId> waiting{view}; !waiting.empty();) {
    const TensorId id = waiting.back();
    waiting.pop_back();
    for (const TensorId write : id == kNoTensor ? std::vector<TensorId>() : run.writes_in(id)) {
      if (const auto stored = stand_in(write)) {
        const Source* source = run.source(write);
        if (!runs_[stored->first].bundle().values(stored->second) &&
            (source == nullptr || !source->recipe))
          return std::nullopt;
      } else if (!is_known_op(run.layer(run.writer(write)).op)) {
        return std::nullopt;
      } else if (!computed_.contains(write) && layers.insert(run.writer(write)).second) {
        std::ranges::copy(run.operands(run.writer(write)), std::back_inserter(waiting));
      }
    }
  }
  Job job{view, {layers.begin(), layers.end()}};
  for (const int64_t layer : layers) job.work += work_of(run.graph(), run.layer(layer));
  return job;
}

std::optional<Held> Recomputation::values_of_write(TensorId write) const {
  const auto stored = stand_in(write);
  if (!stored) {
    const auto found = computed_.find(write);
    return found == computed_.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<Held> held = stored_write(runs_[stored->first], stored->second);
  // A weight starts from the supplier's values too, if that side has it in a narrower dtype.
  const bool is_foreign_source = side_ != supplier_ && runs_[side_].source(write) != nullptr;
  const TensorId namesake = is_foreign_source ? sources_.namesake(side_, write) : kNoTensor;
  if (held && namesake != kNoTensor) round_to(runs_[supplier_].tensor(namesake).type.dtype, *held);
  return held;
}

bool Recomputation::run_layer(int64_t index) {
  const Run& run = runs_[side_];
  const auto of_write = [&](TensorId write) { return values_of_write(write); };
  std::vector<Held> held;
  Call call;
  for (const TensorId id : run.operands(index)) {
    const std::optional<Held> operand = id == kNoTensor ? Held{} : assemble(run, id, of_write);
    if (!operand) return false;
    call.inputs.push_back(held.emplace_back(*operand).view);
  }
  const Layer layer = in_float64(run.layer(index), call);
  call.layer = &layer;
  std::vector<OutputType> types;
  try {
    types = plan_of(call).outputs;
  } catch (const Error&) {  // Its shape rule allows only the dtypes that it was recorded with.
    return false;
  }
  std::vector<Held> outputs;
  for (const OutputType& output : types) {
    const TensorType& type = run.tensor(run.layer(index).outputs.at(outputs.size()).tensor).type;
    if (output.type != TensorType{held_dtype(type.dtype), type.shape} ||
        element_count(type.shape) > kMostHeldElements)
      return false;
    call.outputs.push_back(outputs.emplace_back(new_held(type)).view);
  }
  backend_->run(call, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    bytes_ += outputs[i].memory->size();
    computed_[run.layer(index).outputs[i].tensor] = std::move(outputs[i]);
  }
  return true;
}

void Recomputation::keep_only_operands_of(std::span<const int64_t> layers, TensorId view) {
  const Run& run = runs_[side_];
  std::unordered_set<TensorId> needed;
  const auto need = [&](TensorId id) {
    if (id == kNoTensor) return;
    for (const TensorId write : run.writes_in(id)) needed.insert(write);
  };
  need(view);
  for (const int64_t layer : layers) std::ranges::for_each(run.operands(layer), need);
  std::erase_if(computed_, [&](const auto& entry) { return !needed.contains(entry.first); });
  bytes_ = 0;
  for (const auto& [write, held] : computed_) bytes_ += held.memory->size();
  most_bytes_ = bytes_ + kBytesKept;
}

std::optional<Values> Recomputation::run(const Job& job) {
  for (std::span rest(job.layers); !rest.empty(); rest = rest.subspan(1)) {
    if (bytes_ > most_bytes_) keep_only_operands_of(rest, job.view);
    if (!run_layer(rest.front())) return std::nullopt;
  }
  const std::optional<Held> held =
      assemble(runs_[side_], job.view, [&](TensorId write) { return values_of_write(write); });
  return held ? std::optional(values_of(*held)) : std::nullopt;
}

}  // namespace firstdiff::align
