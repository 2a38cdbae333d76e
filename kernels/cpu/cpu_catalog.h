// The ops as an importer needs them: their shape rules, and their results on the CPU.
#pragma once

#include "formats/import/model/model.h"

namespace firstdiff {

const OpCatalog& op_catalog();

}  // namespace firstdiff
