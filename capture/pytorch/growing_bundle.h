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
  void end_as_incomplete(const std::string& cause);

  /// Takes the bundle from a recorder that is still running, and blocks that recorder for ever. The
  /// process must then end with _exit().
  void take_from_recorder();

  Recording finish();

  Spill spill;  ///< Holds the recorder's large tensors.
  BundleWriter writer;
  Recording recording;
  Dataflow flow{recording.graph};
  std::mutex recorder_at_work;  ///< Unlocked while the referee works, which may take minutes.
  std::mutex storing_outputs;   ///< Held by the thread that stores outputs meanwhile.
};

}  // namespace firstdiff::pytorch
