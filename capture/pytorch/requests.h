// Asking Python to run a layer's call: as it was, or in float64 for a reference.
#pragma once

#include "capture/pytorch/messages.h"
#include "formats/array.h"
#include "kernels/backend.h"
#include "kernels/device.h"

namespace firstdiff::pytorch {

/// A request with the memory that goes with it. Operands that overlap share a block.
class PreparedRequest {
 public:
  /// The call is a whole layer's, with a framework call.
  PreparedRequest(const std::string& task, const Call& call);

  Request& request() { return request_; }
  void send_blocks(Channel& channel, Memory& memory) const;

 private:
  Request request_;
  std::vector<const std::byte*> starts_;
};

/// How PyTorch ran a call.
Launch torch_launch(const std::string& call, const std::vector<std::string>& kernel_symbols);

/// Reads the values that follow an answer.
std::vector<ArrayPtr> receive_results(Channel& channel, const Event& answer);

/// After a request for a reference has been sent: reads the answer, and judges the call by it.
Finding judge_by_answer(Channel& channel, Device& device, const Call& call);

}  // namespace firstdiff::pytorch
