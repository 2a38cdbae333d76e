// Weights that a bundle names only by their digests, and finding them in the files of --weights.
#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "formats/bundle/bundle.h"

namespace firstdiff {

/// Supplies each left-out weight that one of the files holds, under any name, and returns their
/// ids. With `stored_too`, the result also has the stored weights that a file holds.
std::set<TensorId> supply_weights(Bundle& bundle, const std::vector<std::filesystem::path>& files,
                                  bool stored_too = false);

/// Throws, with their names and hashes, unless every weight that was left out has been supplied.
void require_weights(const Bundle& bundle, bool files_given);

/// "'conv0.weight' (float32 32x3x3x3, hash 3f2a...)", for a tensor with a record.
std::string hashed_name(const Recording& recording, TensorId tensor);

}  // namespace firstdiff
