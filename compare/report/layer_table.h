// The table of layers in a text report.
#pragma once

#include <string>

#include "compare/result/report.h"

namespace firstdiff {

/// Unless `every_layer`, it folds runs of similar layers until the table fits on a screen.
std::string layer_table(const Report& report, bool every_layer);

}  // namespace firstdiff
