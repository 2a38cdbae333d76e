// Host copies of GPU tensors, for work that the CPU must do in the GPU's place.
#pragma once

#include <vector>

#include "kernels/core/views.h"
#include "kernels/cpu/host_memory.h"
#include "kernels/cpu/upload.h"

namespace firstdiff {

class HostMirror {
 public:
  explicit HostMirror(Device& device) : device_(device) {}

  std::byte* fetch(const void* data, int64_t bytes) {
    std::byte* copy = copies_.emplace_back(host_memory().allocate(bytes)).get();
    device_.memory().download({copy, static_cast<size_t>(bytes)}, data);
    return copy;
  }

  /// Downloads the view's memory and returns the same view of it. A view without data is unchanged.
  View fetch(View view) {
    if (view.data != nullptr) view.data = fetch(view.data, reach_of(view));
    return view;
  }

  void put_back(void* to, const void* copy, int64_t bytes) {
    upload_verified(device_, to, {static_cast<const std::byte*>(copy), static_cast<size_t>(bytes)});
  }
  void put_back(const View& to, const View& copy) { put_back(to.data, copy.data, reach_of(to)); }

 private:
  Device& device_;
  std::vector<Buffer> copies_;
};

}  // namespace firstdiff
