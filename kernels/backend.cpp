#include "kernels/backend.h"

#include "kernels/catalog.h"

namespace firstdiff {

bool Tuning::names_api_for(const std::string& op) const {
  return cudnn_api != CudnnChoice::kAuto && (is_convolution(op) || is_attention(op));
}

}  // namespace firstdiff
