// The inputs and weights of a JSON model.
#pragma once

#include "formats/core/json.h"
#include "formats/import/model/model_builder.h"

namespace firstdiff {

/// What the top level of the model sets for all its sources.
struct SourceDefaults {
  std::filesystem::path model;  ///< Files are relative to its folder.
  std::optional<DType> dtype;
  uint64_t seed = 0;
};

DType json_dtype(const JsonNode& node);

/// Adds each member of `group` as a source named `prefix` + its key, after --input and --shape.
std::vector<TensorId> add_json_sources(ModelBuilder& builder, const JsonNode& group,
                                       const std::string& prefix, SourceKind kind,
                                       const SourceDefaults& defaults);

}  // namespace firstdiff
