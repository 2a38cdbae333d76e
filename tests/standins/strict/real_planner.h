// If the stand-in is laid over a real cuDNN 9.8 or later, that one checks each graph, offers the
// engines and makes the plans, for an H100 that is only described to it. The stand-in still
// computes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin::dnn {

struct RealCudnn {
  int (*get_property)(int, int*);
  void (*last_error)(char*, size_t);
  int (*create)(int, void**);
  int (*destroy)(void*);
  int (*set)(void*, int, int, int64_t, const void*);
  int (*get)(void*, int, int, int64_t, int64_t*, void*);
  int (*finalize)(void*);
  void* device = nullptr;  ///< The H100's descriptor.
};

/// Null unless a real libcudnn_graph is mapped.
const RealCudnn* real_cudnn();

}  // namespace standin::dnn
