// The steps that most tasks take in their worker.
#pragma once

#include "capture/pytorch/torch_backend.h"
#include "capture/worker/worker.h"
#include "formats/bundle/bundle.h"

namespace firstdiff {

/// A bundle, and the files of --weights that hold what it leaves out.
struct BundleFiles {
  std::filesystem::path path;
  std::vector<std::filesystem::path> weights;

  [[nodiscard]] Stage opening() const { return {Stage::Kind::kOpeningBundle, path}; }
};

/// Whether a task needs the values of the weights that a bundle leaves out.
enum class Weights { kNeeded, kOptional };

/// A crafted file can make HDF5 crash or loop, so this tells the supervisor which file is open.
Bundle open_for_task(Worker& worker, const BundleFiles& files, Weights weights);

/// Tells the supervisor the layers that the task is about to go through.
void announce_layers(Worker& worker, const Graph& graph);

/// Opens the back end that runs `graph`. That is PyTorch if the graph was recorded from it.
Backend& load_backend(Worker& worker, const std::string& device, Notes& notes,
                      const pytorch::PythonChoice& python = {}, const Graph& graph = {});

}  // namespace firstdiff
