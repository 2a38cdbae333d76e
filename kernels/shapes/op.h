// What a file in kernels/ops/ includes. Each such file NAME.cpp is compiled twice, for the host and
// as GPU code, and defines in namespace firstdiff::ops::NAME:
//
//   struct Reference    plain data with kModule = "NAME", and element(context, position), which
//                       returns the float64 result and the allowed error of one output element
//   definitions()       host only: each op's name and shape rule
#pragma once

#include "kernels/reference/product.h"

#ifndef __CUDA_ARCH__

#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/enum_names.h"
#include "formats/import/model/model.h"
#include "kernels/reference/kernel.h"
#include "kernels/shapes/part.h"
#include "kernels/shapes/signature.h"

namespace firstdiff {

/// The result of a shape rule: a layer's output types, its kernel, and facts for the referee.
struct Plan {
  std::vector<OutputType> outputs;
  const Kernel* kernel = nullptr;
  std::vector<std::byte> reference;
  /// The methods that a library could use for this layer besides the direct one.
  bool winograd_possible = false;
  bool fft_possible = false;
  /// It multiplies matrices internally, and so may use TF32, although it is not a Product.
  bool inner_products = false;
  bool cancels = false;  ///< Its terms may cancel, and so be far larger than the result.
  bool moments = false;  ///< It computes or reads means and variances.
  /// It is a gradient whose terms or sums stock kernels keep in the operands' 16-bit dtype.
  bool narrow_sums = false;
  bool scans = false;  ///< Each output is a partial sum of the next.
  /// The outputs for which a kernel of PyTorch's keeps steps in 16 bits, and whose errors may
  /// therefore be more than a few roundings of the result.
  std::vector<int> stepwise_outputs;
  Shape taps;  ///< A convolution's kernel along each spatial axis.
  /// How many terms in a row belong to one input channel, if a product sums over channels and taps.
  int64_t terms_per_channel = 1;
  const char* doubt = "an index is out of range";  ///< Why an element may be impossible to judge.
  /// If not empty, there is one part for each output, and the plan has no kernel of its own.
  std::vector<Part> parts;

  Plan() = default;

  template <class Reference>
  Plan(const Reference& op, std::vector<OutputType> types)
      : outputs(std::move(types)), reference(sizeof op) {
    static_assert(std::is_trivially_copyable_v<Reference>);
    static const Kernel kKernel = kernel_of<Reference>();
    kernel = &kKernel;
    std::memcpy(reference.data(), &op, sizeof op);
  }

  template <class Reference>
  Plan(const Reference& op, DType dtype, Shape shape) : Plan(op, {{{dtype, std::move(shape)}}}) {}
};

struct OpDefinition {
  std::string name;
  std::function<Plan(Signature&)> plan;
  /// Libraries have named algorithms for it, and use TF32 unless they are told not to.
  bool convolution = false;
};

/// No kernel splits a shorter sum into pieces that it stores in 16 bits.
constexpr int64_t kShortestSplitSum = 32;

/// Rejects the layer unless input 0, dy, has the shape of the result that it is the gradient of.
inline void expect_gradient(const Signature& signature, const Shape& result) {
  if (signature.shape(0) != result) {
    signature.reject("dy must have the shape of the forward result, {}", shape_text(result));
  }
}

/// One definition per name, for a file whose ops are the values of `Kind` in the same order.
template <class Kind>
std::vector<OpDefinition> define_kinds(std::initializer_list<const char*> names,
                                       Plan (*plan)(Signature&, Kind)) {
  std::vector<OpDefinition> definitions;
  for (const char* name : names) {
    const auto kind = static_cast<Kind>(definitions.size());
    definitions.push_back({name, [=](Signature& signature) { return plan(signature, kind); }});
  }
  return definitions;
}

}  // namespace firstdiff

#endif
