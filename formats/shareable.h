// Making a model or a recording fit to be attached to a public issue.
#pragma once

#include "formats/model.h"
#include "formats/recording.h"

namespace firstdiff {

/// Makes its names and notes anonymous. Names that differed still do.
void make_shareable(Model& model);

/// The same, and keeps of its variables what shareable_variables() does.
void make_shareable(Recording& recording);

}  // namespace firstdiff
