// A recording and its file, which can be finished after any layer, and by another thread.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "capture/pytorch/additions.h"
#include "capture/pytorch/messages.h"
#include "capture/pytorch/shared_memory.h"
#include "formats/bundle/bundle.h"
#include "kernels/cpu/spill.h"

namespace firstdiff::pytorch {

/// While the result lives, large blocks of host memory go to temporary files.
Spill spill_for(const std::filesystem::path& bundle);

class GrowingBundle {
 public:
  GrowingBundle(const std::filesystem::path& path, const Opening& opening);

  /// Adds what the core sends. Returns true after its last message, and false if the process ends
  /// before that. If it throws, end_as_incomplete() keeps the earlier layers. `has_crashed` tells a
  /// crash from a kill, such as one for lack of memory.
  bool receive(Channel& channel, const std::function<bool()>& has_crashed);

  /// Drops whatever the writer has not been given, and adds an `incomplete` layer that says why.
  void end_as_incomplete(const std::string& cause);

  /// Takes the bundle from a receive() that is still running, and blocks that for ever. The process
  /// must then end with _exit().
  void take_from_receiver();

  Recording finish(const Notes& notes);

 private:
  void add(Additions additions);
  void take(const SuspectNews& news);
  void store(const ValuePiece& piece);

  Spill spill_;
  SharedMemory shared_;
  BundleWriter writer_;
  Recording recording_;
  std::optional<BegunLayer> begun_;
  std::set<StorageId> freed_;
  std::map<int64_t, size_t> suspects_;  ///< The positions of their layers, by their numbers.
  Buffer gathered_;                     ///< A tensor that comes in several pieces.
  int64_t gathered_bytes_ = 0;
  std::mutex at_work_;
};

}  // namespace firstdiff::pytorch
