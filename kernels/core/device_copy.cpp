#include "kernels/core/device_copy.h"

#include <charconv>

namespace firstdiff {

std::optional<int> device_number(const std::string& name) {
  if (name == "cpu") return kTheHost;
  int ordinal = -1;
  const char* end = name.data() + name.size();
  if (!name.starts_with("cuda:") || std::from_chars(name.data() + 5, end, ordinal).ptr != end ||
      ordinal < 0)
    return std::nullopt;
  return ordinal;
}

std::string CopyEnds::words() const {
  const auto name = [](int device) { return device == kTheHost ? "cpu" : text("cuda:{}", device); };
  return text("{} to {}", name(from), name(to));
}

CopyEnds ends_of(const Layer& layer, CopyRoute route) {
  const auto end = [&](const char* name) {
    return device_number(std::get<std::string>(layer.attributes.at(name))).value();
  };
  if (route == CopyRoute::kReversed) return {end("to"), end("from")};
  return {end("from"), end("to")};
}

}  // namespace firstdiff
