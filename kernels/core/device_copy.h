// The two ends of a `device_copy`.
#pragma once

#include <optional>
#include <string>

#include "kernels/core/backend.h"

namespace firstdiff {

constexpr const char* kDeviceCopy = "device_copy";
/// On a GPU, a copy's algorithm is reported as this text followed by CopyEnds::words().
constexpr std::string_view kCopyFrom = "copy from ";
constexpr int kTheHost = -1;

/// kTheHost for "cpu", N for "cuda:N", and nothing for any other word.
std::optional<int> device_number(const std::string& name);

struct CopyEnds {
  int from = kTheHost;
  int to = kTheHost;

  /// "cuda:0 to cuda:1".
  [[nodiscard]] std::string words() const;
};

/// The layer's shape rule must have passed.
CopyEnds ends_of(const Layer& layer, CopyRoute route);

}  // namespace firstdiff
