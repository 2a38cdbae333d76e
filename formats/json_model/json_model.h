// The hand-written model format of docs/models.md.
#pragma once

#include "formats/model.h"

namespace firstdiff {

Model load_json_model(const std::filesystem::path& path, const ModelOptions& options,
                      const OpCatalog& ops);

}  // namespace firstdiff
