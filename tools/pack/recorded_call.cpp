// The arguments are JSON from an untrusted bundle (see call.py in python/). Its text reaches the
// script only as a plain name or an escaped literal.
#include <set>

#include "capture/pytorch/operator_table.h"
#include "capture/pytorch/region_cut.h"
#include "formats/core/custom_kernel.h"
#include "formats/core/json_fields.h"
#include "kernels/core/backend.h"
#include "tools/pack/python_text.h"
#include "tools/pack/recorded_values.h"
#include "tools/pack/region_source.h"
#include "tools/pack/switches.h"
#include "tools/pack/torch_call.h"

namespace firstdiff {
namespace {

using Json = nlohmann::json;

std::string operator_expression(const std::string& call) {
  constexpr std::string_view kSpace = "aten::";
  const size_t dot = std::min(call.find('.'), call.size());
  const std::string name =
      call.starts_with(kSpace) ? call.substr(0, dot).substr(kSpace.size()) : "";
  const std::string overload = dot < call.size() ? call.substr(dot + 1) : "";
  if (!is_python_name(name) || !pytorch::operator_row(call).replayable ||
      !(overload.empty() || (is_python_name(overload) && overload[0] != '_')))
    fail<Unsupported>("{} is not among the operators that a bundle may call", call);
  return "torch.ops.aten." + name + (overload.empty() ? "" : "." + overload);
}

class CallWriter {
 public:
  explicit CallWriter(const Layer& layer) : layer_(layer), framework_(layer.framework.value()) {}

  TorchCall run(const Json& recorded) {
    const auto written = recorded.at("written").get<std::set<std::string>>();
    std::string arguments;
    for (const Json& argument : recorded.at("arguments")) {
      const auto name = argument.at(0).get<std::string>();
      const std::string value = expression(name, argument.at(1));
      if (written.contains(name)) call_.written.push_back(value);
      if (!argument.at(2).get<bool>()) {
        arguments += text("        {},{}\n", value,
                          is_python_name(name) && name != value ? "  # " + name : "");
      } else if (is_python_name(name)) {
        arguments += text("        {}={},\n", name, value);
      } else {
        arguments += text("        **{{{}: {}}},\n", python_string(name), value);
      }
    }
    const bool is_region = pytorch::is_compiled_region(layer_);
    if (is_region) call_.definitions = region_definitions(layer_, recorded);
    call_.expression = text(
        "{}(\n{}    )", is_region ? kRegionRunner : operator_expression(layer_.call), arguments);
    call_.settings = switch_statements(recorded.at("settings"), layer_);
    if (recorded.contains("composite")) apply_autocast(recorded.value("autocast", Json()));
    call_.results = framework_.results;
    for (const int64_t output : framework_.padded) call_.results.at(output) = -1;
    for (const Json& lazy : recorded.value("lazy_results", Json::array()))
      apply_lazy_signs(lazy.at(0).get<size_t>(), lazy.at(1).get<std::set<std::string>>());
    return std::move(call_);
  }

 private:
  /// Autocast acts on the operators within a composite function.
  void apply_autocast(const Json& dtype) {
    for (const char* known : {"torch.float16", "torch.bfloat16"}) {
      if (dtype == known)
        call_.settings.push_back(text("torch.autocast(DEVICE, {}).__enter__()", known));
    }
  }

  /// The expected values are those in a lazy view's memory, so the script undoes its neg or conj.
  void apply_lazy_signs(size_t result, const std::set<std::string>& flags) {
    for (const char* flag : {"neg", "conj"}) {
      if (flags.contains(flag))
        call_.afterwards.push_back(text("results[{}] = results[{}].{}()", result, result, flag));
    }
  }

  std::string expression(const std::string& name, const Json& value) {
    if (value.contains("on")) return operand(name, value);
    if (!value.is_array()) return recorded_value(value, framework_.on_gpu);
    std::vector<std::string> items;
    for (const Json& item : value) items.push_back(expression(name, item));
    return text("[{}]", join(items, ", "));
  }

  static DType dtype_in(const Json& object) {
    return parse_name<DType>(object.at("dtype").get<std::string>(), "dtype");
  }

  [[nodiscard]] bool is_host(const Json& device) const {
    return framework_.on_gpu && device == "cpu";
  }

  std::string operand(const std::string& name, const Json& value) {
    TorchOperand operand{.variable = is_python_name(name) ? name : "tensor",
                         .on_host = is_host(value["on"])};
    if (!variables_.insert(operand.variable).second) {
      operand.variable += text("_{}", call_.operands.size());
      variables_.insert(operand.variable);
    }
    for (const auto& [flag, function] : {std::pair{"complex", "torch.view_as_complex"},
                                         {"neg", "torch._neg_view"},
                                         {"conj", "torch.conj"}}) {
      if (value.value(flag, false)) operand.views.emplace_back(function);
    }
    if (value.contains("blank")) {
      const Json& blank = value["blank"];
      operand.blank = {.type = {dtype_in(blank), blank.at("shape").get<Shape>()},
                       .strides = blank.at("strides").get<Shape>(),
                       .offset = blank.at("at").get<int64_t>() / size_of(dtype_in(blank))};
    } else {
      operand.tensor = layer_.inputs.at(framework_.own_inputs + value.at("input").get<size_t>());
    }
    return call_.operands.emplace_back(std::move(operand)).variable;
  }

  const Layer& layer_;
  const FrameworkCall& framework_;
  TorchCall call_;
  std::set<std::string> variables_{"torch",   "operand", "flat",    "float",
                                   "complex", "any",     "results", "DEVICE"};
};

}  // namespace

TorchCall recorded_call(const Layer& layer) {
  const FrameworkCall& framework = layer.framework.value();
  if (is_custom_kernel(layer)) {
    fail<Unsupported>(
        "{} is a custom kernel, whose code a bundle never holds; replay it with --import",
        layer.call);
  }
  if (framework.random || framework.arguments.empty()) fail<Unsupported>("it draws random numbers");
  try {
    return CallWriter(layer).run(parse_json_text(framework.arguments, "its call"));
  } catch (const Unsupported&) {
    throw;
  } catch (const std::exception& error) {
    fail<Unsupported>("its call is malformed: {}", error.what());
  }
}

}  // namespace firstdiff
