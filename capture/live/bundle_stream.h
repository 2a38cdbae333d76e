// The core's end of the connection to the process that writes the bundle.
#pragma once

#include "capture/pytorch/additions.h"
#include "capture/pytorch/messages.h"
#include "capture/pytorch/shared_memory.h"
#include "kernels/run/packed.h"

namespace firstdiff::live {

/// Its methods throw pytorch::Hangup once the writer no longer listens, as on a full disk.
class BundleStream {
 public:
  explicit BundleStream(OwnedDescriptor socket)
      : socket_(socket.get()), channel_(std::move(socket)) {}

  pytorch::SharedMemory& shared_memory() { return shared_; }

  /// Returns the dataset's name. It waits only while the shared memory is full.
  std::string write(const std::string& label, const Packed& values, const std::string& base);

  /// Sends `more` with what the recording has gained. Layers, records, results and notes are moved
  /// out of it, so that only the writer holds them.
  void send(Recording& recording, pytorch::Additions more = {});

 private:
  void send_now(pytorch::Additions& additions);
  int64_t wait_for_room(int64_t bytes);

  int socket_;
  Channel channel_;
  pytorch::SharedMemory shared_;
  std::vector<pytorch::ValuePiece> unsent_;
  int64_t datasets_ = 0;
  size_t storages_ = 0;
  size_t tensors_ = 0;
};

}  // namespace firstdiff::live
