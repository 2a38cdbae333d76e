// A recording and its file, which can be finished after any layer, and by another thread.
#pragma once

#include <mutex>

#include "capture/pytorch/dataflow.h"
#include "formats/bundle/bundle.h"
#include "kernels/cpu/spill.h"

namespace firstdiff::pytorch {

struct GrowingBundle {
  GrowingBundle(const std::filesystem::path& path, Keep keep);

  /// Drops whatever the writer has not been given, and adds an `incomplete` layer that says why.
  void miss_the_rest(const std::string& cause);

  /// Takes the bundle for good from a recorder that is still at work. That then never goes on, so
  /// the process must end with _exit().
  void seize();

  Recording finish();

  Spill spill;  ///< For the large tensors of whoever records.
  BundleWriter writer;
  Recording recording;
  Dataflow flow{recording.graph};
  std::mutex recorder_at_work;  ///< Free while the referee works, which may take minutes.
  std::mutex storing_outputs;   ///< Held by the thread that does so meanwhile.
};

}  // namespace firstdiff::pytorch
