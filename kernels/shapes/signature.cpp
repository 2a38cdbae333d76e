#include "kernels/shapes/signature.h"

#include <algorithm>

#include "base/enum_names.h"
#include "formats/import/model/model.h"

namespace firstdiff {
namespace {

std::string rejection_text(const Layer& layer, const std::vector<View>& inputs,
                           const std::string& reason) {
  std::vector<std::string> operands;
  operands.reserve(inputs.size());
  for (const View& view : inputs) {
    operands.push_back(view.present() ? type_text(type_of(view)) : "none");
  }
  return text("layer '{}' ({} of {}): {}", layer.name, layer.op,
              operands.empty() ? "nothing" : join(operands, ", "), reason);
}

}  // namespace

Signature::Signature(const Layer& layer, std::vector<View> inputs)
    : layer_(&layer), inputs_(std::move(inputs)) {
  while (!inputs_.empty() && !inputs_.back().present()) inputs_.pop_back();
}

void Signature::reject_with(const std::string& reason) const {
  throw Error(rejection_text(*layer_, inputs_, reason));
}

void Signature::expect_inputs(int required, int most) const {
  if (input_count() > most) reject("it takes at most {}", count_text(most, "operand"));
  const int needed = most == kAnyNumber ? std::max(required, input_count()) : required;
  for (int i = 0; i < needed; ++i) {
    if (!has_input(i)) reject("it needs {}", count_text(needed, "operand"));
  }
}

bool Signature::has_input(int i) const { return i < input_count() && input(i).present(); }

DType Signature::dtype(int first, int end) const {
  for (int i = first + 1; i < std::min(end, input_count()); ++i) {
    if (has_input(i) && input(i).dtype != input(first).dtype) {
      reject("operands {} and {} must have one dtype; cast one of them", first, i);
    }
  }
  return input(first).dtype;
}

DType Signature::float_dtype(int first, int end) const {
  const DType shared = dtype(first, end);
  if (is_float(shared)) return shared;
  throw NeedsFloats(
      rejection_text(*layer_, inputs_, "it needs floating-point operands, not " + name_of(shared)));
}

Shape Signature::broadcast(const Shape& a, const Shape& b) const {
  Shape result = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  auto size = result.end() - std::ssize(shorter);
  for (const int64_t other : shorter) {
    if (*size == 1) *size = other;
    if (other != 1 && other != *size) {
      reject("shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    }
    ++size;
  }
  return result;
}

Shape Signature::broadcast_inputs() const {
  Shape result;
  for (int i = 0; i < input_count(); ++i) result = broadcast(result, shape(i));
  return result;
}

int32_t Signature::axis(int64_t value, int rank) const {
  if (value < -rank || value >= rank) reject("there is no axis {} among {}", value, rank);
  return static_cast<int32_t>(value < 0 ? value + rank : value);
}

bool Signature::has(const std::string& name) {
  known_.insert(name);
  return layer_->attributes.contains(name);
}

const Attribute& Signature::required(const std::string& name) {
  if (!has(name)) reject("the attribute '{}' is missing", name);
  return layer_->attributes.at(name);
}

int64_t Signature::integer(const std::string& name, std::optional<int64_t> fallback) {
  if (fallback && !has(name)) return *fallback;
  const auto* value = std::get_if<int64_t>(&required(name));
  if (value == nullptr) reject("'{}' must be a whole number", name);
  return *value;
}

bool Signature::flag(const std::string& name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Signature::real(const std::string& name, std::optional<double> fallback) {
  if (fallback && !has(name)) return *fallback;
  const std::vector<double> values = reals(name);
  if (values.size() != 1) reject("'{}' must be one number", name);
  return values.front();
}

std::string Signature::word(const std::string& name) {
  const auto* value = std::get_if<std::string>(&required(name));
  if (value == nullptr) reject("'{}' must be a word", name);
  return *value;
}

Shape Signature::integers(const std::string& name) {
  const Attribute& value = required(name);
  if (const auto* one = std::get_if<int64_t>(&value)) return {*one};
  const auto* list = std::get_if<Shape>(&value);
  if (list == nullptr) reject("'{}' must be a list of whole numbers", name);
  return *list;
}

Shape Signature::integers(const std::string& name, size_t count, int64_t least,
                          std::optional<int64_t> fallback) {
  constexpr int64_t kMost = int64_t{1} << 31;
  Shape values = fallback && !has(name) ? Shape{*fallback} : integers(name);
  if (values.size() == 1) values.assign(count, int64_t{values.front()});
  if (values.size() != count)
    reject("'{}' is {}, but needs {} numbers", name, index_text(values), count);
  for (const int64_t value : values) {
    if (value < least || value > kMost) {
      reject("'{}' is {}, but each must lie in [{}, {}]", name, index_text(values), least, kMost);
    }
  }
  return values;
}

std::vector<double> Signature::reals(const std::string& name) {
  const Attribute& value = required(name);
  if (const auto* one = std::get_if<double>(&value)) return {*one};
  if (const auto* list = std::get_if<std::vector<double>>(&value)) return *list;
  if (std::holds_alternative<std::string>(value)) reject("'{}' must be a number", name);
  const Shape whole = integers(name);
  return {whole.begin(), whole.end()};
}

int Signature::choice_index(const std::string& name, std::initializer_list<const char*> words) {
  if (!has(name)) return 0;
  const std::string chosen = word(name);
  const std::vector<std::string> choices(words.begin(), words.end());
  const auto found = std::ranges::find(choices, chosen);
  if (found == choices.end()) {
    reject("'{}' is '{}'; expected one of: {}", name, chosen, join(choices, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

void Signature::finish() const {
  for (const auto& [name, value] : layer_->attributes) {
    if (known_.contains(name)) continue;
    const std::vector<std::string> names(known_.begin(), known_.end());
    reject("unknown attribute '{}'; it takes {}", name, names.empty() ? "none" : join(names, ", "));
  }
}

}  // namespace firstdiff
