// The script of a zip, for one layer of a bundle of any size.
#pragma once

#include <filesystem>
#include <set>

#include "formats/bundle/bundle.h"
#include "tools/pack/script.h"
#include "tools/pack/subject.h"

namespace firstdiff {

struct ScriptRequest {
  Subject subject;
  ScriptFinding finding;
  std::string obstacle;  ///< Why there can be no script, if that is known beforehand.
  /// From recompute_operands(), if the bundle lacks the operands that the finding is about.
  std::filesystem::path recomputed;
  std::vector<uint64_t> input_digests;  ///< Of those operands. Empty if they are not known.
};

/// `withheld` are the weights that the zip must not hold. Throws Unsupported, with the reason, if
/// there can be no script or its operands take more than `most_bytes`.
Script script_of_layer(Bundle bundle, const ScriptRequest& request,
                       const std::set<TensorId>& withheld, int64_t most_bytes);

constexpr const char* kOperandsDoNotFit = "its copy of the operands does not fit";

}  // namespace firstdiff
