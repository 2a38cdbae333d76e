// The plain values of a recorded call (encode_value() in call.py) as Python source.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace firstdiff {

/// Takes anything but a list or a tensor. Throws Unsupported for a value of no known kind.
std::string recorded_value(const nlohmann::json& value, bool on_gpu);

}  // namespace firstdiff
