#include "kernels/cuda/calls/cudnn_convolution.h"

#include <algorithm>
#include <exception>

#include "base/enum_names.h"

namespace firstdiff {
namespace cuda {
namespace {

struct ConvAlgorithm {
  const char* name;
  int forward;
  int transposed;       ///< cuDNN's backward-data algorithm; -1 if there is none.
  int filter_gradient;  ///< Its backward-filter algorithm, likewise.
  Method method;
};

// cuDNN only numbers its direct algorithms for the gradients: 0 and 1, and for the filter also 3.
constexpr std::array<ConvAlgorithm, 8> kConvAlgorithms{{
    {"implicit_gemm", 0, 0, 0, Method::kDirect},
    {"implicit_precomp_gemm", 1, 1, 1, Method::kDirect},
    {"gemm", 2, -1, 3, Method::kDirect},
    {"direct", 3, -1, -1, Method::kDirect},
    {"fft", 4, 2, 2, Method::kFft},
    {"fft_tiling", 5, 3, 6, Method::kFft},
    {"winograd", 6, 4, 4, Method::kWinograd},
    {"winograd_nonfused", 7, 5, 5, Method::kWinograd},
}};

struct ConvChoice {
  const ConvAlgorithm* algorithm;
  int math;
};

class ConvCall {
 public:
  ConvCall(LibraryAttempt& attempt, const Convolution& convolution);

  /// The candidates, in the order in which to try them.
  std::vector<ConvChoice> choices();

  Launch run(const ConvChoice& choice);

 private:
  [[nodiscard]] int id(const ConvAlgorithm& algorithm) const {
    if (case_.filter_gradient) return algorithm.filter_gradient;
    return case_.geometry.transposed ? algorithm.transposed : algorithm.forward;
  }
  [[nodiscard]] int permitted_math() const;
  [[nodiscard]] bool is_permitted(const ConvAlgorithm& algorithm) const;
  [[nodiscard]] ConvChoice forced_choice(const std::vector<ConvChoice>& suggested) const;
  [[nodiscard]] std::string math_name(int math) const;

  LibraryAttempt& attempt_;
  const Convolution& case_;
  const CudnnApi& cudnn_ = attempt_.session().cudnn();
  const CudnnApi::Convolution& calls_ = case_.filter_gradient       ? cudnn_.filter_gradient
                                        : case_.geometry.transposed ? cudnn_.transposed
                                                                    : cudnn_.forward;
  const DType dtype_ = case_.x.dtype;
  const DType compute_ = compute_dtype(dtype_);
  void* handle_ = attempt_.session().cudnn_handle();
  Handle first_ = describe_tensor(cudnn_, case_.x, case_.layout);
  Handle second_ = make_handle(cudnn_.create_filter, cudnn_.destroy_filter);
  void* first_data_ = case_.x.data;
  void* second_data_ = case_.w.data;
  void* output_data_ = case_.y.data;
  Handle output_ = describe_tensor(cudnn_, case_.y, case_.layout);
  Handle window_ = make_handle(cudnn_.create_convolution, cudnn_.destroy_convolution);
};

ConvCall::ConvCall(LibraryAttempt& attempt, const Convolution& convolution)
    : attempt_(attempt), case_(convolution) {
  const int rank = case_.w.rank;
  const Window& window = case_.geometry.window;
  cudnn_.set_filter(second_.get(), cudnn_type(dtype_),
                    case_.filter_layout == Layout::kChannelsLast ? dnn::kNhwc : dnn::kNchw, rank,
                    to_ints({case_.w.shape.data(), static_cast<size_t>(rank)}).data());
  cudnn_.set_convolution(window_.get(), rank - 2, window_ints(window.pad_begin, rank).data(),
                         window_ints(window.strides, rank).data(),
                         window_ints(window.dilations, rank).data(), dnn::kCrossCorrelation,
                         cudnn_type(compute_));
  cudnn_.set_groups(window_.get(), static_cast<int>(case_.geometry.groups));
  if (case_.geometry.transposed) {
    std::swap(first_, second_);
    std::swap(first_data_, second_data_);
  }
  if (case_.filter_gradient) {
    std::swap(second_, output_);
    std::swap(second_data_, output_data_);
  }
}

// Never ALLOW_CONVERSION, which lets cuDNN round float32 to 16 bits.
int ConvCall::permitted_math() const {
  if (is_half(dtype_)) return dnn::kTensorOpMath;
  const bool default_has_tf32 = dtype_ == DType::kFloat32 && cudnn_.version().major >= 8;
  return default_has_tf32 && !attempt_.permissions().tf32 ? dnn::kFmaMath : dnn::kDefaultMath;
}

// Backward-data algorithm 0, and backward-filter's 0 and 3, add their partial sums atomically, in
// the output itself.
bool ConvCall::is_permitted(const ConvAlgorithm& algorithm) const {
  const bool atomic = case_.filter_gradient ? id(algorithm) == 0 || id(algorithm) == 3
                                            : case_.geometry.transposed && id(algorithm) == 0;
  return !atomic || !is_narrow_float(dtype_) || attempt_.permissions().reduced_reduction;
}

std::string ConvCall::math_name(int math) const {
  if (math == dnn::kFmaMath) return "fma";
  if (math == dnn::kTensorOpMath) return "tensor_op";
  return dtype_ == DType::kFloat32 && cudnn_.version().major >= 8 ? "tf32_allowed" : "default";
}

std::vector<ConvChoice> ConvCall::choices() {
  cudnn_.set_math(window_.get(), permitted_math());
  std::array<dnn::Suggestion, 2 * kConvAlgorithms.size()> suggestions{};
  int count = 0;
  calls_.suggest(handle_, first_.get(), second_.get(), window_.get(), output_.get(),
                 static_cast<int>(suggestions.size()), &count, suggestions.data());
  std::vector<ConvChoice> usable;
  for (int i = 0; i < count; ++i) {
    const dnn::Suggestion& suggestion = suggestions.at(i);
    const auto* known = std::ranges::find_if(
        kConvAlgorithms, [&](const ConvAlgorithm& row) { return id(row) == suggestion.algorithm; });
    if (suggestion.status != 0 || known == kConvAlgorithms.end()) continue;
    // The heuristic may keep 16-bit work off the tensor cores. For float32, the permissions decide.
    const bool follows = is_half(dtype_) && suggestion.math == dnn::kDefaultMath;
    usable.push_back({known, follows ? dnn::kDefaultMath : permitted_math()});
  }
  if (!attempt_.tuning().conv_algorithm.empty()) return {forced_choice(usable)};
  const size_t forbidden = std::erase_if(
      usable, [&](const ConvChoice& choice) { return !is_permitted(*choice.algorithm); });
  if (forbidden > 0 && usable.empty()) fail<Inexpressible>("float32 sums in this shape");
  return usable;
}

ConvChoice ConvCall::forced_choice(const std::vector<ConvChoice>& suggested) const {
  const std::string& name = attempt_.tuning().conv_algorithm;
  for (const ConvChoice& choice : suggested) {
    if (choice.algorithm->name == name) return choice;
  }
  // The heuristic omits some algorithms that can run.
  for (const ConvAlgorithm& algorithm : kConvAlgorithms) {
    if (algorithm.name == name && id(algorithm) >= 0) return {&algorithm, permitted_math()};
  }
  fail<Unsupported>("cuDNN has no algorithm '{}' for {}", name, attempt_.call().layer->op);
}

Launch ConvCall::run(const ConvChoice& choice) {
  const ConvAlgorithm& algorithm = *choice.algorithm;
  if (!is_permitted(algorithm)) {
    fail<Unsupported>("it adds partial sums in 16 bits, which the layer does not permit");
  }
  cudnn_.set_math(window_.get(), choice.math);
  size_t size = 0;
  calls_.workspace_size(handle_, first_.get(), second_.get(), window_.get(), output_.get(),
                        id(algorithm), &size);
  const auto bytes = static_cast<int64_t>(std::min<size_t>(size, size_t{1} << 62));
  if (const auto cap = attempt_.tuning().workspace_bytes; cap && bytes > *cap) {
    fail<Unsupported>("it needs {} bytes of workspace, and {} are allowed", bytes, *cap);
  }
  const Buffer workspace = attempt_.session().gpu().allocate(bytes);
  attempt_.session().run(calls_.run, handle_, Factor(1, dtype_).get(), first_.get(), first_data_,
                         second_.get(), second_data_, window_.get(), id(algorithm), workspace.get(),
                         size, Factor(0, dtype_).get(), output_.get(), output_data_);
  return {"cuDNN",
          algorithm.name,
          algorithm.method,
          {{"math", math_name(choice.math)},
           {"compute_type", name_of(compute_)},
           {"workspace_bytes", std::to_string(bytes)}}};
}

}  // namespace

Launch convolve(LibraryAttempt& attempt, const Convolution& convolution) {
  ConvCall call(attempt, convolution);
  std::exception_ptr out_of_memory;
  std::string refusal = "its heuristic offers none";
  for (const ConvChoice& choice : call.choices()) {
    try {
      return call.run(choice);
    } catch (const Unsupported& error) {
      refusal = text("{}: {}", choice.algorithm->name, error.what());
    } catch (const LibraryOutOfMemory&) {
      throw;
    } catch (const OutOfMemory&) {
      // This is the only way in which free memory affects the choice.
      attempt.substitute(text("no memory for the workspace of {}", choice.algorithm->name));
      out_of_memory = std::current_exception();
    }
  }
  if (out_of_memory) std::rethrow_exception(out_of_memory);
  fail<Unsupported>("cuDNN has no algorithm that can run this convolution; {}", refusal);
}

}  // namespace cuda

std::vector<std::string> conv_algorithm_names() {
  std::vector<std::string> names;
  names.reserve(cuda::kConvAlgorithms.size());
  for (const auto& algorithm : cuda::kConvAlgorithms) names.emplace_back(algorithm.name);
  return names;
}

}  // namespace firstdiff
