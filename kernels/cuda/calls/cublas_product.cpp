#include "kernels/cuda/calls/cublas_product.h"

#include <algorithm>

namespace firstdiff::cuda {
namespace {

constexpr int64_t kDefaultLtWorkspace = int64_t{32} << 20;

int blas_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return blas::kDouble;
    case DType::kFloat32: return blas::kFloat;
    case DType::kFloat16: return blas::kHalf;
    case DType::kBFloat16: return blas::kBFloat16;
    default: fail<Inexpressible>("integers");
  }
}

struct ComputeType {
  int value;
  int scale_type;  ///< Also what cuBLAS 10 takes in place of `value`.
  const char* name;
};

ComputeType compute_type(DType operands, bool tf32) {
  if (operands == DType::kFloat64) return {blas::kComputeDouble, blas::kDouble, "float64"};
  if (operands == DType::kFloat32 && tf32)
    return {blas::kComputeTf32, blas::kFloat, "tf32_allowed"};
  return {blas::kComputeFloat, blas::kFloat, "float32"};
}

template <class Value>
void set_attribute(const CublasLtApi::SetAttribute& set, const Handle& target, int attribute,
                   Value value) {
  set(target.get(), attribute, &value, sizeof value);
}

/// With `by_columns`, the same memory is described as the transposed matrices.
Handle describe_matrices(const CublasLtApi& lt, const Matrices& matrices, int64_t batch,
                         bool by_columns) {
  Handle layout = make_handle(lt.create_layout, lt.destroy_layout, blas_type(matrices.dtype),
                              static_cast<uint64_t>(by_columns ? matrices.columns : matrices.rows),
                              static_cast<uint64_t>(by_columns ? matrices.rows : matrices.columns),
                              matrices.row_stride);
  if (!by_columns) set_attribute(lt.set_layout, layout, blas::kLayoutOrder, blas::kRowMajor);
  if (batch > 1) {
    set_attribute(lt.set_layout, layout, blas::kLayoutBatchCount, static_cast<int32_t>(batch));
    set_attribute(lt.set_layout, layout, blas::kLayoutBatchStride, matrices.batch_stride);
  }
  return layout;
}

/// The alignment that every matrix of the batch has.
uint32_t batch_alignment(const Matrices& matrices, int64_t batch) {
  const int64_t step = batch > 1 ? matrices.batch_stride * size_of(matrices.dtype) : 0;
  return std::min(alignment_of(matrices.data),
                  alignment_of(static_cast<const std::byte*>(matrices.data) + step));
}

Handle describe_preference(LibraryAttempt& attempt, const CublasLtApi& lt,
                           const std::array<Matrices, 4>& operands, int64_t batch,
                           int64_t workspace) {
  Handle preference = make_handle(lt.create_preference, lt.destroy_preference);
  set_attribute(lt.set_preference, preference, blas::kMaxWorkspace, workspace);
  for (int i = 0; i < 4; ++i) {
    set_attribute(lt.set_preference, preference, blas::kAlignmentA + i,
                  batch_alignment(operands[i], batch));
  }
  // The other schemes add partial sums in the output's dtype.
  if (is_half(operands.back().dtype) && !attempt.permissions().reduced_reduction) {
    set_attribute(lt.set_preference, preference, blas::kReductionMask, blas::kReduceInComputeType);
  }
  return preference;
}

Launch describe_lt_launch(const CublasLtApi& lt, const blas::Suggestion& choice,
                          const ComputeType& compute) {
  const auto config = [&](int attribute) {
    uint32_t value = 0;
    size_t written = 0;
    lt.get_config.quietly(choice.algorithm.data(), attribute, &value, sizeof value, &written);
    return value;
  };
  Launch launch{
      "cuBLASLt",
      text("algo{}_tile{}", config(blas::kConfigId), config(blas::kConfigTile)),
      Method::kDirect,
      {{"compute_type", compute.name}, {"workspace_bytes", std::to_string(choice.workspace)}}};
  if (const auto splits = static_cast<int32_t>(config(blas::kConfigSplitK)); splits > 1) {
    launch.algorithm += text("_splitk{}", splits);
    launch.settings["reduction"] = config(blas::kConfigReduction) == blas::kReduceInComputeType
                                       ? "compute_type"
                                       : "output_type";
  }
  return launch;
}

void heed_cublas10_limits(LibraryAttempt& attempt, const MatrixProduct& product) {
  if (product.a.dtype == DType::kBFloat16 || product.y.dtype == DType::kBFloat16) {
    fail<Unsupported>("cuBLAS {} has no bfloat16, which came with 11.0",
                      attempt.session().libraries().cublas().version().dotted());
  }
  if (is_half(product.y.dtype) && !attempt.permissions().reduced_reduction) {
    attempt.substitute("16-bit partial sums allowed (cuBLAS 10 cannot forbid them)");
  }
}

}  // namespace

Launch multiply_with_lt(LibraryAttempt& attempt, const MatrixProduct& product) {
  Session& session = attempt.session();
  void* handle = session.cublas_lt_handle();
  const CublasLtApi& lt = *session.libraries().cublas_lt();
  const DType dtype = product.a.dtype;
  const ComputeType compute = compute_type(dtype, attempt.permissions().tf32);

  // A bias needs an output that is stored by columns, so the product is then stated transposed.
  const bool by_columns = product.bias != nullptr;
  const std::array operands{by_columns ? product.b : product.a, by_columns ? product.a : product.b,
                            product.c, product.y};
  std::array<Handle, 4> layouts;
  for (size_t i = 0; i < layouts.size(); ++i) {
    layouts[i] = describe_matrices(lt, operands[i], product.batch, by_columns);
  }
  const Handle operation =
      make_handle(lt.create_operation, lt.destroy_operation, compute.value, compute.scale_type);
  set_attribute(lt.set_operation, operation, blas::kTransposeA, operands[0].transposed ? 1 : 0);
  set_attribute(lt.set_operation, operation, blas::kTransposeB, operands[1].transposed ? 1 : 0);
  if (product.bias != nullptr) {
    set_attribute(lt.set_operation, operation, blas::kEpilogue, blas::kEpilogueBias);
    set_attribute(lt.set_operation, operation, blas::kBiasPointer, product.bias);
  }

  const int64_t limit =
      std::max<int64_t>(attempt.tuning().workspace_bytes.value_or(kDefaultLtWorkspace), 0);
  const Handle preference = describe_preference(attempt, lt, operands, product.batch, limit);
  blas::Suggestion choice;
  int count = 0;
  lt.suggest(handle, operation.get(), layouts[0].get(), layouts[1].get(), layouts[2].get(),
             layouts[3].get(), preference.get(), 1, &choice, &count);
  lt.check(count > 0 ? choice.status : blas::kNotSupported, lt.suggest.name());

  // Like other programs, pass the whole workspace: cuBLASLt may use more than it asked for.
  const size_t size =
      std::max(choice.workspace, static_cast<size_t>(std::min(limit, kDefaultLtWorkspace)));
  const Buffer workspace = session.gpu().allocate(static_cast<int64_t>(size));
  session.run(lt.matmul, handle, operation.get(), Factor(product.alpha, dtype).get(),
              operands[0].data, layouts[0].get(), operands[1].data, layouts[1].get(),
              Factor(product.beta, dtype).get(), product.c.data, layouts[2].get(), product.y.data,
              layouts[3].get(), choice.algorithm.data(), workspace.get(), size, nullptr);
  Launch launch = describe_lt_launch(lt, choice, compute);
  if (product.bias != nullptr) launch.settings["epilogue"] = "bias";
  return launch;
}

Launch multiply_with_cublas(LibraryAttempt& attempt, const MatrixProduct& product) {
  Session& session = attempt.session();
  const CublasApi& cublas = session.libraries().cublas();
  if (attempt.tuning().workspace_bytes) {
    fail<Unsupported>("cuBLAS {} takes no limit on its workspace", cublas.version().dotted());
  }
  const bool is_old = cublas.version().major < 11;
  const auto& [a, b, c, y, bias, batch, alpha, beta] = product;
  if (is_old) heed_cublas10_limits(attempt, product);
  const ComputeType compute = compute_type(a.dtype, attempt.permissions().tf32 && !is_old);

  // cuBLAS 10 uses tensor cores only on request, and would then round float32 to 16 bits too.
  const bool tensor_op = is_old && is_half(a.dtype);
  int math = tensor_op ? blas::kTensorOpMath : blas::kDefaultMath;
  if (!is_old && !attempt.permissions().reduced_reduction) math = blas::kNoReducedReduction;
  cublas.set_math(session.cublas_handle(), math);

  // cuBLAS stores by columns, so it computes the transposed product.
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  const int depth = narrow(a.transposed ? a.rows : a.columns);
  const int turn_a = a.transposed ? 1 : 0;
  const int turn_b = b.transposed ? 1 : 0;
  if (is_old && !tensor_op && a.dtype == y.dtype) {
    // The call with explicit types needs compute capability 5.0, which a K80 lacks.
    session.run(a.dtype == DType::kFloat64 ? cublas.double_gemm : cublas.float_gemm,
                session.cublas_handle(), turn_b, turn_a, narrow(y.columns), narrow(y.rows), depth,
                Factor(alpha, a.dtype).get(), b.data, narrow(b.row_stride), b.batch_stride, a.data,
                narrow(a.row_stride), a.batch_stride, Factor(beta, a.dtype).get(), y.data,
                narrow(y.row_stride), y.batch_stride, narrow(batch));
  } else {
    session.run(cublas.gemm, session.cublas_handle(), turn_b, turn_a, narrow(y.columns),
                narrow(y.rows), depth, Factor(alpha, a.dtype).get(), b.data, blas_type(b.dtype),
                narrow(b.row_stride), b.batch_stride, a.data, blas_type(a.dtype),
                narrow(a.row_stride), a.batch_stride, Factor(beta, a.dtype).get(), y.data,
                blas_type(y.dtype), narrow(y.row_stride), y.batch_stride, narrow(batch),
                is_old ? compute.scale_type : compute.value,
                tensor_op ? blas::kTensorOpAlgorithm : blas::kDefaultAlgorithm);
  }
  return {"cuBLAS",
          "",
          Method::kDirect,
          {{"compute_type", compute.name}, {"math", tensor_op ? "tensor_op" : "default"}}};
}

}  // namespace firstdiff::cuda
