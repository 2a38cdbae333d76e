// Asking Python to run a layer's call: as it was, or in float64 for a reference.
#pragma once

#include "capture/pytorch/messages.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"

namespace firstdiff::pytorch {

/// A request and the memory that goes with it. Operands that overlap share a block. A request for a
/// reference has no blocks, since Python asks for the pieces that it needs.
class PreparedRequest {
 public:
  /// The call must have all the operands of a layer that was recorded from PyTorch.
  PreparedRequest(const std::string& task, const Call& call);

  Request& request() { return request_; }
  [[nodiscard]] const std::vector<Storage>& blocks() const { return request_.blocks; }
  [[nodiscard]] const std::byte* start_of_block(size_t block) const { return starts_.at(block); }

 private:
  void gather_blocks(std::span<const View> inputs);

  Request request_;
  std::vector<const std::byte*> starts_;
};

Launch torch_launch(const std::string& call, const std::vector<std::string>& kernel_symbols);

/// Writes contiguous bytes of a device to the channel, a piece at a time.
void send_bytes(Channel& channel, Memory& memory, const std::byte* from, int64_t bytes);

/// After a request for a reference has been sent: serves Python the operands, and judges the call
/// by its answers.
Finding judge_by_answer(Channel& channel, Device& device, const Call& call);

}  // namespace firstdiff::pytorch
