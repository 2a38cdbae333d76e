// Making a model or a recording fit to be attached to a public issue.
#pragma once

#include "formats/core/recording.h"
#include "formats/import/model/model.h"

namespace firstdiff {

/// Hides each string argument that may be a path or a URL. The operators that a replay may call
/// take only words such as "mean", so no call that is replayed changes.
void make_shareable(FrameworkCall& call);

/// Makes its names and notes anonymous. Names that differed still do.
void make_shareable(Model& model);

/// The same, also for its calls, and keeps of its variables what shareable_variables() does.
void make_shareable(Recording& recording);

}  // namespace firstdiff
