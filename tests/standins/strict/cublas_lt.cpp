// cuBLASLt 11 to 13. That of cuBLAS 10.2 has the same names with other arguments, so there any use
// breaks a rule.
#include <array>

#include "tests/standins/strict/product.h"

namespace standin::blas {

struct LtContext : Tagged<'l'> {};

struct Layout : Tagged<'m'> {
  Matrix matrix;
  int32_t order = 0;
  int32_t batch = 1;
};

struct Operation : Tagged<'o'> {
  int compute = 0;
  int32_t transpose_a = 0;
  int32_t transpose_b = 0;
  uint32_t epilogue = 1;
  const void* bias = nullptr;
};

struct Preference : Tagged<'p'> {
  uint64_t workspace = 0;
  uint32_t reductions = 7;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

/// The 64 opaque bytes of an algorithm.
struct Algorithm {
  std::array<uint32_t, 4> config;  ///< Id, tile, splits of the sum, and how those are added.
  std::array<uint32_t, 4> alignments;
  std::array<uint32_t, 8> unused;
};

struct HeuristicResult {
  Algorithm algorithm;
  size_t workspace;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

namespace {

constexpr uint32_t kBiasEpilogue = 4;
constexpr uint32_t kSumInComputeType = 2;
constexpr uint32_t kSumInOutputType = 4;
constexpr size_t kSplitWorkspace = 1024;

template <class Value>
int set_field(Value& field, const void* value, size_t size) {
  STANDIN_REQUIRE(value != nullptr && size == sizeof(Value), kInvalidValue);
  std::memcpy(&field, value, size);
  return 0;
}

Matrix matrix_of(const Layout& layout) {
  Matrix matrix = layout.matrix;
  matrix.by_rows = layout.order == 1;
  return matrix;
}

int describe_product(const Operation* operation, const Layout* a, const Layout* b, const Layout* c,
                     const Layout* d, Product& product) {
  STANDIN_REQUIRE(is(operation) && is(a) && is(b) && is(c) && is(d), kInvalidValue);
  STANDIN_REQUIRE(a->batch == d->batch && b->batch == d->batch && c->batch == d->batch,
                  kInvalidValue);
  STANDIN_REQUIRE(operation->epilogue == 1 || (operation->epilogue == kBiasEpilogue &&
                                               operation->bias != nullptr && d->order == 0),
                  kNotSupported);
  product = {matrix_of(*a).transposed(operation->transpose_a == 1),
             matrix_of(*b).transposed(operation->transpose_b == 1),
             matrix_of(*c),
             matrix_of(*d),
             d->batch,
             operation->compute};
  return product.check();
}

bool is_aligned(const void* data, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cublasLtGetProperty(int which, int* value) { return get_property(which, value); }

// A real cuDNN asks for this (see real_planner.h).
STANDIN_EXPORT size_t cublasLtGetVersion() {
  return kRelease.major * 10000 + kRelease.minor * 100 + kRelease.patch;
}

STANDIN_EXPORT int cublasLtCreate(LtContext** context) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(kRelease.major >= 11, kNotSupported);
  return create(context);
}
STANDIN_EXPORT int cublasLtDestroy(LtContext* context) { return destroy(context); }

STANDIN_EXPORT int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows,
                                              uint64_t columns, int64_t leading) {
  create(layout);
  (*layout)->matrix = {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return 0;
}
STANDIN_EXPORT int cublasLtMatrixLayoutDestroy(Layout* layout) { return destroy(layout); }
STANDIN_EXPORT int cublasLtMatrixLayoutSetAttribute(Layout* layout, int which, const void* value,
                                                    size_t size) {
  STANDIN_REQUIRE(is(layout), kInvalidValue);
  switch (which) {
    case 1: return set_field(layout->order, value, size);
    case 5: return set_field(layout->batch, value, size);
    case 6: return set_field(layout->matrix.batch_stride, value, size);
    default: return broken("cublasLtMatrixLayoutSetAttribute", "a known attribute", kInvalidValue);
  }
}

STANDIN_EXPORT int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale_type) {
  STANDIN_REQUIRE(scale_type == (compute == kCompute64F ? kR64F : kR32F), kInvalidValue);
  create(operation);
  (*operation)->compute = compute;
  return 0;
}
STANDIN_EXPORT int cublasLtMatmulDescDestroy(Operation* operation) { return destroy(operation); }
STANDIN_EXPORT int cublasLtMatmulDescSetAttribute(Operation* operation, int which,
                                                  const void* value, size_t size) {
  STANDIN_REQUIRE(is(operation), kInvalidValue);
  switch (which) {
    case 3: return set_field(operation->transpose_a, value, size);
    case 4: return set_field(operation->transpose_b, value, size);
    case 7: return set_field(operation->epilogue, value, size);
    case 8: return set_field(operation->bias, value, size);
    default: return broken("cublasLtMatmulDescSetAttribute", "a known attribute", kInvalidValue);
  }
}

STANDIN_EXPORT int cublasLtMatmulPreferenceCreate(Preference** preference) {
  return create(preference);
}
STANDIN_EXPORT int cublasLtMatmulPreferenceDestroy(Preference* preference) {
  return destroy(preference);
}
STANDIN_EXPORT int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int which,
                                                        const void* value, size_t size) {
  STANDIN_REQUIRE(is(preference), kInvalidValue);
  if (which == 1) return set_field(preference->workspace, value, size);
  if (which == 3) return set_field(preference->reductions, value, size);
  STANDIN_REQUIRE(which >= 5 && which <= 8, kInvalidValue);
  return set_field(preference->alignments[which - 5], value, size);
}

// It splits every sum if it has the room, and adds the parts in the output's type if it may.
STANDIN_EXPORT int cublasLtMatmulAlgoGetHeuristic(const LtContext* context,
                                                  const Operation* operation, const Layout* a,
                                                  const Layout* b, const Layout* c, const Layout* d,
                                                  const Preference* preference, int capacity,
                                                  HeuristicResult* results, int* count) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(is(context) && is(preference) && capacity > 0, kInvalidValue);
  Product product;
  if (const int status = describe_product(operation, a, b, c, d, product)) return status;
  if (product.a.type == kR16BF && gpu() < 80) return kNotSupported;
  *results = {{{7, 3, 1, 0}, preference->alignments}};
  if (preference->workspace >= kSplitWorkspace) {
    const bool in_output = (preference->reductions & kSumInOutputType) != 0;
    results->algorithm.config = {7, 3, 2, in_output ? kSumInOutputType : kSumInComputeType};
    results->workspace = kSplitWorkspace;
  }
  *count = 1;
  return 0;
}

STANDIN_EXPORT int cublasLtMatmulAlgoConfigGetAttribute(const Algorithm* algorithm, int which,
                                                        void* value, size_t size, size_t* written) {
  STANDIN_REQUIRE(which >= 0 && which < 4 && size == sizeof(uint32_t), kInvalidValue);
  std::memcpy(value, &algorithm->config[which], size);
  *written = size;
  return 0;
}

STANDIN_EXPORT int cublasLtMatmul(const LtContext* context, const Operation* operation,
                                  const void* alpha, const void* a_data, const Layout* a,
                                  const void* b_data, const Layout* b, const void* beta,
                                  const void* c_data, const Layout* c, void* d_data,
                                  const Layout* d, const Algorithm* algorithm, void* workspace,
                                  size_t workspace_size, void* /*stream*/) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(is(context) && algorithm != nullptr, kInvalidValue);
  Product product;
  if (const int status = describe_product(operation, a, b, c, d, product)) return status;
  const auto& alignments = algorithm->alignments;
  STANDIN_REQUIRE(is_aligned(a_data, alignments[0]) && is_aligned(b_data, alignments[1]) &&
                      is_aligned(c_data, alignments[2]) && is_aligned(d_data, alignments[3]),
                  kNotSupported);
  STANDIN_REQUIRE(algorithm->config[2] == 1 || workspace_size >= kSplitWorkspace, kInvalidValue);
  STANDIN_REQUIRE(is_aligned(workspace, 256), kInvalidValue);
  note("cublasLtMatmul compute=%d epilogue=%u reduction=%u\n", operation->compute,
       operation->epilogue, algorithm->config[3]);
  product.run(alpha, a_data, b_data, beta, c_data,
              operation->epilogue == kBiasEpilogue ? operation->bias : nullptr, d_data);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin::blas
