#include "tools/pack/recorded_values.h"

#include "formats/core/json_fields.h"
#include "kernels/core/backend.h"
#include "tools/pack/python_text.h"

namespace firstdiff {
namespace {

std::string real_number(const nlohmann::json& value) {
  return value.is_string() ? text("float({})", python_string(value.get<std::string>()))
                           : python_real(value.get<double>());
}

}  // namespace

std::string recorded_value(const nlohmann::json& value, bool on_gpu) {
  if (value.is_null()) return "None";
  if (value.is_boolean()) return python_bool(value.get<bool>());
  if (value.is_number_float()) return python_real(value.get<double>());
  if (value.is_number()) return value.dump();
  if (value.is_string()) return python_string(value.get<std::string>());
  if (value.contains("float")) return real_number(value["float"]);
  if (value.contains("imag"))
    return text("complex({}, {})", real_number(value.at("real")), real_number(value["imag"]));
  for (const char* known : {"complex32", "complex64", "complex128"}) {
    if (value.value("dtype", "") == known) return text("torch.{}", known);
  }
  if (value.contains("dtype"))
    return "torch." + name_of(parse_name<DType>(value["dtype"].get<std::string>(), "dtype"));
  if (value.contains("device")) return on_gpu && value["device"] == "cpu" ? "\"cpu\"" : "DEVICE";
  for (const char* known :
       {"strided", "contiguous_format", "preserve_format", "channels_last", "channels_last_3d"}) {
    if (value.at("constant") == known) return text("torch.{}", known);
  }
  fail<Unsupported>("it has an argument of no known kind");
}

}  // namespace firstdiff
