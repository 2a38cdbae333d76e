// What the program knows of the layers of custom kernels (docs/reference/custom-kernels.md).
#pragma once

#include <cmath>

#include "formats/core/findings.h"
#include "formats/core/graph.h"

namespace firstdiff {

/// Its arguments hold its operands' sizes and strides, so it cannot run on other layouts.
inline bool is_triton_launch(const Layer& layer) { return layer.call.starts_with("triton::"); }

/// A Triton launch, a custom operator or a function with a reference. The key is that of
/// python/firstdiff/calls/call.py.
inline bool is_custom_kernel(const Layer& layer) {
  return layer.framework &&
         std::string_view(layer.framework->arguments).find(R"("custom":{)") != std::string::npos;
}

/// An element that was found with no reference, as one that was never written is.
inline bool lacks_reference(const JudgedElement& element) {
  return std::isnan(element.reference) && std::isnan(element.allowed);
}

/// The layer left elements unwritten or made NaNs. That is a fault only if the program uses them.
inline bool is_suspect(const Finding& finding) {
  return finding.verdict == Verdict::kIncomplete && !finding.first_failures.empty() &&
         lacks_reference(finding.first_failures.front());
}

}  // namespace firstdiff
