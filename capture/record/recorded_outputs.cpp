#include "capture/record/recorded_outputs.h"

#include <set>

namespace firstdiff {
namespace {

/// "3 (a, b, c)", with at most four names.
std::string some_names(std::vector<std::string> names) {
  const size_t count = names.size();
  if (count > 4) {
    names.resize(4);
    names.emplace_back("...");
  }
  return text("{} ({})", count, join(names, ", "));
}

/// A single unnamed array is taken as the model's only output, unless the file names any output.
std::map<std::string, ArrayPtr> named_arrays(const ArrayListing& listing, Model& model) {
  const Graph& graph = model.graph;
  std::map<std::string, ArrayPtr> arrays = listing.arrays;
  if (!listing.has_one_unnamed() || graph.outputs.size() != 1 || graph.find(kUnnamedArray))
    return arrays;
  for (const Layer& layer : graph.layers) {
    for (const Output& output : layer.outputs) {
      if (listing.has(graph.tensor(output.tensor).name)) return arrays;
    }
  }
  listing.require_readable(kUnnamedArray);
  const std::string& name = graph.tensor(graph.outputs[0]).name;
  arrays.emplace(name, arrays.extract(kUnnamedArray).mapped());
  model.notes.push_back(text("the recording's unnamed array was taken for '{}'", name));
  return arrays;
}

}  // namespace

RecordedOutputs match_recorded(const ArrayListing& listing, Model& model) {
  const std::map<std::string, ArrayPtr> arrays = named_arrays(listing, model);
  const Graph& graph = model.graph;
  RecordedOutputs matched;
  std::vector<std::string> missing;
  std::vector<std::string> rounded;
  std::set<std::string> unused;
  for (const auto& entry : arrays) unused.insert(entry.first);
  for (const Source& source : graph.sources) unused.erase(graph.tensor(source.tensor).name);

  for (const Layer& layer : graph.layers) {
    for (const Output& output : layer.outputs) {
      const Tensor& tensor = graph.tensor(output.tensor);
      if (unused.erase(tensor.name) == 0) {
        missing.push_back(tensor.name);
        continue;
      }
      const ArrayPtr& array = arrays.at(tensor.name);
      const bool exact =
          array->type().shape == tensor.type.shape && fits_exactly(*array, tensor.type.dtype);
      array->release();
      const bool floats = is_float(array->type().dtype) && is_float(tensor.type.dtype);
      if (array->type().shape != tensor.type.shape || (!exact && !floats)) {
        fail(
            "--recorded has '{}' as {}, but layer '{}' gives {}. Was it recorded from another "
            "model or another input shape?",
            tensor.name, type_text(array->type()), layer.name, type_text(tensor.type));
      }
      if (!exact) rounded.push_back(tensor.name);
      matched[output.tensor] = converted(array, tensor.type.dtype);
    }
  }

  const std::vector<std::string> extra(unused.begin(), unused.end());
  if (matched.empty()) {
    fail("--recorded has no array with the name of a layer's output. It has {}; the model has {}",
         some_names(extra), some_names(missing));
  }
  const auto note = [&](const std::vector<std::string>& names, const char* what) {
    if (!names.empty()) model.notes.push_back(text("{}: {}", what, some_names(names)));
  };
  note(missing, "outputs that the recording lacks");
  note(rounded, "recorded arrays that were rounded to the model's dtype");
  note(extra, "recorded arrays that match no tensor and were left out");
  return matched;
}

}  // namespace firstdiff
