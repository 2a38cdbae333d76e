#include "compare/align/calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/enum_names.h"
#include "capture/run/precision.h"
#include "formats/core/element.h"
#include "formats/core/json_fields.h"

namespace firstdiff::align {
namespace {

using nlohmann::json;

constexpr double kTf32Roundoff = format_of(DType::kFloat16).roundoff();  // Both have 11 digits.
constexpr const char* kBody = "its source graph";

/// The value, in which each tensor, float dtype, device and memory format is left unsaid. The keys
/// are those of python/firstdiff/calls/call.py. `roundoff` rises to that of any dtype that it
/// names.
json without_placement(const json& value, double& roundoff) {
  if (!value.is_structured()) return value;
  if (value.contains("on")) return value.value("neg", false) || value.value("conj", false);
  if (value.size() == 1 && (value.contains("device") || value.contains("constant"))) return nullptr;
  if (value.contains("dtype") && value["dtype"].is_string()) {
    const std::optional<DType> dtype = find_name<DType>(value["dtype"].get<std::string>());
    if (dtype && is_float(*dtype)) {
      roundoff = std::max(roundoff, roundoff_of(*dtype));
      return nullptr;
    }
  }
  json plain = value;
  for (json& item : plain) item = without_placement(item, roundoff);
  return plain;
}

/// What a region may round to beyond the dtypes that it names.
double hidden_roundoff(const json& call, const std::string& graph) {
  const std::string autocast = call["body"].value("autocast", json()).dump();
  if (autocast.find("bfloat16") != std::string::npos) return roundoff_of(DType::kBFloat16);
  const bool convolves_in_tf32 =
      call.value("gpu", false) && graph.find("conv") != std::string::npos &&
      call.value("settings", json::object()).value("conv_fp32", "tf32") == "tf32";
  return convolves_in_tf32 || autocast.find("float16") != std::string::npos ? kTf32Roundoff : 0;
}

std::string attribute_text(const Attributes& all, const std::string& name) {
  const auto found = all.find(name);
  if (found == all.end()) return "not given";
  if (const auto* word = std::get_if<std::string>(&found->second)) return *word;
  return std::visit([](const auto& value) { return json(value).dump(); }, found->second);
}

double gap_between(const Attribute& a, const Attribute& b) {
  const double* x = std::get_if<double>(&a);
  const double* y = std::get_if<double>(&b);
  if (x == nullptr || y == nullptr || *x == *y) return 0;
  return is_finite(*x - *y) ? magnitude(*x - *y) / std::max(magnitude(*x), magnitude(*y)) : 1;
}

}  // namespace

const Calls::Parsed& Calls::parsed(const Layer& layer) {
  const bool has_text = layer.framework && !layer.framework->arguments.empty();
  const auto [found, is_new] =
      parsed_.try_emplace(has_text ? &layer.framework->arguments.str() : nullptr);
  Parsed& it = found->second;
  if (!is_new || !has_text) return it;
  try {
    const json call = parse_json_text(layer.framework->arguments, "a layer's call");
    for (const json& argument : call.at("arguments")) {
      const json value = without_placement(argument.at(1), it.roundoff);
      if (value.is_null()) continue;
      it.arguments[argument.at(0).get<std::string>()] =
          value.is_number_float() ? Attribute(value.get<double>()) : Attribute(value.dump());
    }
    it.generator = call.value("generator", "");
    if (!call.contains("body")) return it;
    const json& body = call["body"];
    const std::string graph = without_placement(body.value("graph", body), it.roundoff).dump();
    it.arguments[kBody] = graph;
    it.roundoff = std::max(it.roundoff, hidden_roundoff(call, graph));
  } catch (const json::exception& error) {
    fail("the call of layer '{}' is damaged: {}", layer.name, error.what());
  }
  return it;
}

Attributes Calls::arguments_of(const Layer& layer) {
  if (layer.op == kOpaque) return parsed(layer).arguments;
  Attributes attributes = layer.attributes;
  std::erase_if(attributes, [](const auto& entry) {
    const std::optional<DType> dtype = named_dtype(entry.second);
    return dtype && is_float(*dtype);
  });
  return attributes;
}

std::vector<ArgumentDifference> Calls::differences(const Layer& a, const Layer& b, double slack) {
  if (a.op == kOpaque ? &parsed(a) == &parsed(b) : a.attributes == b.attributes) return {};
  const Attributes first = arguments_of(a);
  const Attributes second = arguments_of(b);
  Attributes all = first;
  all.insert(second.begin(), second.end());
  std::vector<ArgumentDifference> found;
  for (const auto& [name, value] : all) {
    const bool in_both = first.contains(name) && second.contains(name);
    const double gap = in_both ? gap_between(value, second.at(name)) : 0;
    if (in_both && (value == second.at(name) || (gap > 0 && gap <= slack))) continue;
    found.push_back({name == kBody ? text("{} differs", kBody)
                                   : sides_text(name, attribute_text(first, name),
                                                attribute_text(second, name)),
                     gap});
  }
  return found;
}

double Calls::roundoff(const Run& run, int64_t layer) {
  const Layer& it = run.layer(layer);
  double roundoff = it.op == kOpaque ? parsed(it).roundoff : 0;
  bool has_float32 = false;
  const auto take = [&](TensorId id) {
    if (id == kNoTensor) return;
    roundoff = std::max(roundoff, roundoff_of(run.tensor(id).type.dtype));
    has_float32 |= run.tensor(id).type.dtype == DType::kFloat32;
  };
  std::ranges::for_each(run.operands(layer), take);
  std::ranges::for_each(run.results(layer), take);
  // Any layer may be permitted TF32, but the referee sees whether a translated one has used it.
  const bool may_narrow =
      has_float32 && (it.op == kOpaque || !run.recording().layers[layer].finding.precision.empty());
  if (may_narrow && it.permissions.tf32) roundoff = std::max(roundoff, kTf32Roundoff);
  if (may_narrow && it.permissions.bf16)
    roundoff = std::max(roundoff, roundoff_of(DType::kBFloat16));
  return roundoff;
}

std::optional<bool> Calls::share_generator(const Layer& a, const Layer& b) {
  const std::string& first = parsed(a).generator;
  const std::string& second = parsed(b).generator;
  return first.empty() || second.empty() ? std::nullopt : std::optional(first == second);
}

double roundoff_of(DType dtype) { return is_float(dtype) ? format_of(dtype).roundoff() : 0; }

std::string sides_text(std::string_view name, std::string_view capture, std::string_view replay) {
  return text("{} is {} in the capture and {} in the replay", name, capture, replay);
}

}  // namespace firstdiff::align
