// Making a model or a recording fit to be attached to a public issue.
#pragma once

#include "formats/core/recording.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// Hides each string argument that may be a path or a URL. The operators that a replay may call
/// take only words such as "mean", so no call that is replayed changes.
void make_shareable(FrameworkCall& call);

/// Makes the model's names and notes anonymous. Names that differed still differ.
void make_shareable(Model& model);

/// Makes names, notes and calls anonymous, and keeps only the shareable_variables().
void make_shareable(Recording& recording);

}  // namespace firstdiff
