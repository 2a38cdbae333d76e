// Finds the data files that a model names. The model may come from a stranger.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace firstdiff {

/// The path of `named`, which is relative to the model. Throws unless it lies in the model's folder
/// or below it, links included, and is not hidden, so that a model cannot copy other files into a
/// bundle. `what` names the tensor that it holds, and `advice` is added to a refusal.
std::filesystem::path file_of_model(const std::filesystem::path& model, const std::string& named,
                                    const std::string& what, const std::string& advice = "");

/// A line for the report of a capture, so that no file's values enter a bundle unseen.
std::string files_note(const std::filesystem::path& model,
                       const std::vector<std::filesystem::path>& files);

}  // namespace firstdiff
