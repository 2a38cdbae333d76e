// A libcudnn.so.9 that lies over a real one and spoils chosen convolutions.
//
//   export FIRSTDIFF_STANDIN_CUDNN=/usr/lib/x86_64-linux-gnu/libcudnn.so.9
//   export FIRSTDIFF_STANDIN_FILTER=512x256x3x3 FIRSTDIFF_STANDIN_BYTE=1000000
//   firstdiff compare model.h5 --stack /usr --stack build/standins/faulty
//
// Its variables all start with FIRSTDIFF_STANDIN_:
//   CUDNN       The real libcudnn.so.9, from the stack beneath.
//   FILTER      Spoil only convolutions whose filter has this shape (KxCx1xW in 1-D).
//   CALL        Of those, spoil only the Nth in the process, counting from 1.
//   BYTE, ITEM  An offset into the output, and a batch item. Both are 0 by default.
//   SYMPTOM     One of those below; `element` by default.
//
//   element      The element v at BYTE grows by 1 + |v|. Smaller outputs are left alone.
//   unstable     The same, one element further on each call.
//   batch        The items from ITEM on equal the bias.
//   unwritten    The output is not written.
//   overrun      One element past the output's end is zeroed.
//   race         The convolution runs on a stream that does not wait for its input.
//   abort, hang  The process aborts, or never returns.
//   none         Nothing is spoiled.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "formats/core/element.h"
#include "tests/standins/export.h"
#include "tests/standins/real_cudnn.h"

namespace {

using firstdiff::DType;
using standin::call_real;

constexpr int kMaxAxes = 8;

[[noreturn]] void give_up(const std::string& reason) {
  std::fprintf(stderr, "stand-in: %s\n", reason.c_str());
  std::abort();
}

std::string setting(const std::string& name, const char* otherwise = "") {
  const char* value = std::getenv(("FIRSTDIFF_STANDIN_" + name).c_str());
  return value != nullptr ? value : otherwise;
}

int64_t number(const std::string& name) { return std::stoll(setting(name, "0")); }

/// The driver's copies wait for the default stream, on which firstdiff runs cuDNN.
template <class... Args>
void call_driver(const char* name, Args... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (reinterpret_cast<int (*)(Args...)>(dlsym(driver, name))(arguments...) != 0) {
    give_up(std::string(name) + " failed");
  }
}

struct OutputTensor {
  std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t bytes = 0;
  int64_t item_bytes = 0;
};

OutputTensor read_output(void* descriptor, void* data) {
  int type = 0;
  int rank = 0;
  std::array<int, kMaxAxes> shape{};
  std::array<int, kMaxAxes> strides{};
  call_real("cudnnGetTensorNdDescriptor", descriptor, kMaxAxes, &type, &rank, shape.data(),
            strides.data());
  const DType dtype = type < 3
                          ? std::array{DType::kFloat32, DType::kFloat64, DType::kFloat16}.at(type)
                          : DType::kBFloat16;
  int64_t end = 1;
  for (int axis = 0; axis < rank; ++axis) end += int64_t{shape[axis] - 1} * strides[axis];
  return {static_cast<std::byte*>(data), dtype, end * size_of(dtype), strides[0] * size_of(dtype)};
}

std::string filter_shape(void* descriptor) {
  int type = 0;
  int format = 0;
  int rank = 0;
  std::array<int, kMaxAxes> shape{};
  call_real("cudnnGetFilterNdDescriptor", descriptor, kMaxAxes, &type, &format, &rank,
            shape.data());
  std::string text = std::to_string(shape[0]);
  for (int axis = 1; axis < rank; ++axis) text += "x" + std::to_string(shape[axis]);
  return text;
}

bool is_chosen(void* filter) {
  static int64_t matches = 0;
  const std::string shape = setting("FILTER");
  if (!shape.empty() && shape != filter_shape(filter)) return false;
  ++matches;
  return setting("CALL").empty() || number("CALL") == matches;
}

/// The change is an addition, so that it survives the bias that is added next.
void corrupt(const OutputTensor& output, int64_t byte) {
  if (byte < 0 || byte >= output.bytes) return;
  const auto size = static_cast<size_t>(size_of(output.dtype));
  std::byte* element = output.data + static_cast<size_t>(byte) / size * size;
  uint64_t bits = 0;
  call_driver("cuMemcpyDtoH_v2", &bits, element, size);
  const double value = firstdiff::decode(output.dtype, bits);
  bits = firstdiff::encode(output.dtype, value + 1 + std::abs(value));
  call_driver("cuMemcpyHtoD_v2", element, &bits, size);
}

void zero(std::byte* data, int64_t bytes) {
  if (bytes > 0) call_driver("cuMemsetD8_v2", data, uint8_t{0}, static_cast<size_t>(bytes));
}

void spoil(const std::string& symptom, const OutputTensor& output) {
  static int64_t calls = 0;
  if (symptom == "element") {
    corrupt(output, number("BYTE"));
  } else if (symptom == "unstable") {
    corrupt(output, (number("BYTE") + calls++ * size_of(output.dtype)) % output.bytes);
  } else if (symptom == "batch") {
    const int64_t begin = std::min(number("ITEM") * output.item_bytes, output.bytes);
    zero(output.data + begin, output.bytes - begin);
  } else if (symptom == "overrun") {
    zero(output.data + output.bytes, size_of(output.dtype));
  } else {
    give_up("unknown symptom " + symptom);
  }
}

/// The output that the last convolution left unwritten, so that its bias is not written either.
void*& unwritten_output() {
  static void* output = nullptr;
  return output;
}

/// Runs on a stream that does not wait for the default one, and so may read its input too early.
template <class Run>
int race(void* handle, const Run& run) {
  constexpr unsigned kNonBlocking = 1;
  static void* stream = nullptr;
  if (stream == nullptr) call_driver("cuStreamCreate", &stream, kNonBlocking);
  call_real("cudnnSetStream", handle, stream);
  const int status = run();
  call_driver("cuStreamSynchronize", stream);
  call_real("cudnnSetStream", handle, static_cast<void*>(nullptr));
  return status;
}

template <class Run>
int convolve(void* handle, void* filter, void* descriptor, void* output, const Run& run) {
  unwritten_output() = nullptr;
  const std::string symptom = setting("SYMPTOM", "element");
  if (symptom == "none" || !is_chosen(filter)) return run();
  if (symptom == "race") return race(handle, run);
  if (symptom == "abort") give_up("aborting, as asked");
  if (symptom == "hang") {
    for (;;) pause();
  }
  if (symptom == "unwritten") {
    unwritten_output() = output;
    return 0;
  }
  const int status = run();
  if (status == 0) spoil(symptom, read_output(descriptor, output));
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnConvolutionForward(void* handle, void* alpha, void* x_descriptor, void* x,
                                           void* filter, void* w, void* window, int algorithm,
                                           void* workspace, size_t size, void* beta,
                                           void* y_descriptor, void* y) {
  return convolve(handle, filter, y_descriptor, y, [&] {
    return call_real("cudnnConvolutionForward", handle, alpha, x_descriptor, x, filter, w, window,
                     algorithm, workspace, size, beta, y_descriptor, y);
  });
}

STANDIN_EXPORT int cudnnConvolutionBackwardData(void* handle, void* alpha, void* filter, void* w,
                                                void* x_descriptor, void* x, void* window,
                                                int algorithm, void* workspace, size_t size,
                                                void* beta, void* y_descriptor, void* y) {
  return convolve(handle, filter, y_descriptor, y, [&] {
    return call_real("cudnnConvolutionBackwardData", handle, alpha, filter, w, x_descriptor, x,
                     window, algorithm, workspace, size, beta, y_descriptor, y);
  });
}

STANDIN_EXPORT int cudnnAddTensor(void* handle, void* alpha, void* bias_descriptor, void* bias,
                                  void* beta, void* y_descriptor, void* y) {
  if (y == unwritten_output()) return 0;
  return call_real("cudnnAddTensor", handle, alpha, bias_descriptor, bias, beta, y_descriptor, y);
}
// NOLINTEND(readability-identifier-naming)
