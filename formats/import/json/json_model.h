// The hand-written model format of docs/reference/models.md.
#pragma once

#include "formats/core/json.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// Parses the file, without checking that it describes a model.
JsonNode read_json_model(const std::filesystem::path& path);

Model load_json_model(const std::filesystem::path& path, const ModelOptions& options,
                      const OpCatalog& ops);

}  // namespace firstdiff
