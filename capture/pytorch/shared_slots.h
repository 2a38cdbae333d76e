// Moving a replay's operands and results through memory that both processes map.
//
// Each block or result is cut into pieces, which take the slots in turn. The sender writes a byte
// to the channel for each slot that it has filled, and the receiver writes one for each slot that
// the sender needs again. So both work at once. python/firstdiff/replay/slots.py is the other end.
#pragma once

#include "capture/pytorch/requests.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

class SharedSlots {
 public:
  /// `file` is the memory, which Python has too. The channel and the device must outlive this.
  SharedSlots(Channel& channel, const OwnedDescriptor& file, Device& device);

  /// Makes such a file. Throws an Error.
  static OwnedDescriptor new_file();

  void send_blocks(const PreparedRequest& prepared);

  /// Receives results of these types, in row-major order. One whose view is absent is dropped.
  void receive_results(const std::vector<TensorType>& types, const std::vector<View>& views);

 private:
  /// Calls visit(offset, slot) for each piece of the next block or result.
  template <class Visit>
  void for_each_slot(int64_t bytes, const Visit& visit);
  void wait_for_signal();
  void signal();

  Channel& channel_;
  Device& device_;
  Buffer mapping_;
  std::optional<Buffer> pinned_;  ///< Pinning takes time, so it waits for the first large tensor.
  int64_t piece_ = 0;             ///< Counted from the start of the request or the answer.
};

}  // namespace firstdiff::pytorch
