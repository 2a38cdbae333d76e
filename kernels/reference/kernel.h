// An op's reference with its type erased, so that devices can run any op.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "kernels/reference/coded_product.h"
#include "kernels/reference/element_verdict.h"

namespace firstdiff {

/// Host entry points. Each takes the bytes of the op's Reference struct first.
struct Kernel {
  const char* module = nullptr;  ///< The name of its PTX, which is that of its file.
  Estimate (*element)(const void*, const Context&, int64_t position) = nullptr;

  int stages = 0;
  int64_t (*table_rows)(const void*, const Context&, int stage) = nullptr;
  Row (*table_row)(const void*, const Context&, int stage, int64_t row) = nullptr;
  int64_t (*line_length)(const void*, const Context&) = nullptr;  ///< Only if SplitsIntoLines.
  /// Only for a recurrence. Its tables are filled in waves of this many rows, and a row may read
  /// those of earlier waves.
  int64_t (*wave_rows)(const void*) = nullptr;

  /// Null unless the op is a product (kernels/reference/product.h).
  struct ProductHooks {
    int left;
    int right;
    ProductSize (*size)(const void*);
    int64_t (*row)(const void*, const Context&, int64_t batch, int64_t m);
    Step (*step)(const void*, const Context&, int64_t k);
    /// The right factor's offsets for one column and `count` steps.
    void (*locate)(const void*, const Context&, int64_t batch, int64_t n, const Step* steps,
                   int64_t count, int64_t* offsets);
    int64_t (*position)(const void*, int64_t batch, int64_t m, int64_t n);
    Estimate (*finish)(const void*, const Context&, int64_t position, const Sum&);
    ElementVerdict (*judge)(const void*, const Context&, int64_t position, double total,
                            double squares);
  };
  const ProductHooks* product = nullptr;

  /// Null unless the op is a CodedProduct (kernels/reference/coded_product.h).
  struct CodedHooks {
    /// Writes `count` factors of one row or column, from depth k on.
    using Decode = void (*)(const void*, const Context&, int64_t batch, int64_t line, int64_t k,
                            int64_t count, double* factors);
    ProductSize (*size)(const void*);
    Decode left;
    Decode right;
    int64_t (*position)(const void*, int64_t batch, int64_t m, int64_t n);
    Estimate (*finish)(const void*, const Context&, int64_t position, const Sum&);
  };
  const CodedHooks* coded = nullptr;
};

/// A kernel with everything that it runs on.
struct Invocation {
  static constexpr int kNoStage = -1;

  const Kernel* kernel = nullptr;
  std::vector<std::byte> reference;  ///< The op's Reference struct.
  std::vector<Operand> operands;     ///< As Context::operands.
  Context settings;                  ///< The Context, without its `operands`.
  int stage = kNoStage;
  /// If not null, judge() sets bit p % 32 of word p / 32 of this device memory for each failing p.
  uint32_t* failures = nullptr;
  bool allow_tiles = true;
  int64_t wave = 0;  ///< The wave of a recurrence's stage that is to be filled.

  [[nodiscard]] Context context() const {
    Context bound = settings;
    bound.operands = operands.data();
    return bound;
  }

  /// Whether it is a product of floats that is large enough to be run in tiles.
  [[nodiscard]] bool tiled() const {
    return allow_tiles && stage == kNoStage && kernel->product != nullptr &&
           is_float(target().dtype) && kernel->product->size(reference.data()).worth_tiling();
  }

  /// Whether it is a CodedProduct that is large enough for a CPU to run it in tiles.
  [[nodiscard]] bool has_coded_tiles() const {
    return allow_tiles && stage == kNoStage && kernel->coded != nullptr &&
           kernel->coded->size(reference.data()).worth_tiling();
  }

  /// The first and the end of the target's positions or rows that are to be filled or judged.
  [[nodiscard]] std::pair<int64_t, int64_t> part() const {
    if (stage == kNoStage || kernel->wave_rows == nullptr) return {target().begin, target().end};
    const int64_t rows = kernel->wave_rows(reference.data());
    return {wave * rows, (wave + 1) * rows};
  }

  /// What compute() fills or judge() reads.
  [[nodiscard]] const Operand& target() const {
    return operands[settings.inputs +
                    (stage == kNoStage ? settings.output : settings.outputs + stage)];
  }
};

template <class Reference>
const Reference& as_reference(const void* bytes) {
  return *static_cast<const Reference*>(bytes);
}

template <Product Reference>
const Kernel::ProductHooks* product_hooks() {
  static constexpr Kernel::ProductHooks kHooks{
      Reference::kLeft,
      Reference::kRight,
      [](const void* op) { return as_reference<Reference>(op).size; },
      [](const void* op, const Context& context, int64_t batch, int64_t m) {
        return as_reference<Reference>(op).row(context, batch, m);
      },
      [](const void* op, const Context& context, int64_t k) {
        return as_reference<Reference>(op).step(context, k);
      },
      [](const void* op, const Context& context, int64_t batch, int64_t n, const Step* steps,
         int64_t count, int64_t* offsets) {
        const Reference reference = as_reference<Reference>(op);
        const Cursor cursor = reference.column(context, batch, n);
        for (int64_t k = 0; k < count; ++k) offsets[k] = reference.locate(cursor, steps[k]);
      },
      [](const void* op, int64_t batch, int64_t m, int64_t n) {
        return as_reference<Reference>(op).position(batch, m, n);
      },
      [](const void* op, const Context& context, int64_t position, const Sum& sum) {
        return as_reference<Reference>(op).finish(context, position, sum);
      },
      [](const void* op, const Context& context, int64_t position, double total, double squares) {
        return judge_from_tile(as_reference<Reference>(op), context, position, total, squares);
      }};
  return &kHooks;
}

template <class Reference, auto kFactors>
void decode_factors(const void* op, const Context& context, int64_t batch, int64_t line, int64_t k,
                    int64_t count, double* factors) {
  auto reader = (as_reference<Reference>(op).*kFactors)(context, batch, line, k);
  for (int64_t i = 0; i < count; ++i) factors[i] = reader.next();
}

template <CodedProduct Reference>
const Kernel::CodedHooks* coded_hooks() {
  static constexpr Kernel::CodedHooks kHooks{
      [](const void* op) { return as_reference<Reference>(op).size; },
      decode_factors<Reference, &Reference::left_factors>,
      decode_factors<Reference, &Reference::right_factors>,
      [](const void* op, int64_t batch, int64_t m, int64_t n) {
        return as_reference<Reference>(op).position(batch, m, n);
      },
      [](const void* op, const Context& context, int64_t position, const Sum& sum) {
        return as_reference<Reference>(op).finish(context, position, sum);
      }};
  return &kHooks;
}

template <class Reference>
Kernel kernel_of() {
  Kernel kernel{.module = Reference::kModule};
  kernel.element = [](const void* op, const Context& context, int64_t position) {
    return as_reference<Reference>(op).element(context, position);
  };
  if constexpr (Staged<Reference>) {
    kernel.stages = Reference::kStages;
    kernel.table_rows = [](const void* op, const Context& context, int stage) {
      return as_reference<Reference>(op).table_rows(context, stage);
    };
    kernel.table_row = [](const void* op, const Context& context, int stage, int64_t row) {
      return as_reference<Reference>(op).table_row(context, stage, row);
    };
  }
  if constexpr (SplitsIntoLines<Reference>) {
    kernel.line_length = [](const void* op, const Context& context) {
      return as_reference<Reference>(op).line_length(context);
    };
  }
  if constexpr (Product<Reference>) kernel.product = product_hooks<Reference>();
  if constexpr (CodedProduct<Reference>) kernel.coded = coded_hooks<Reference>();
  if constexpr (requires { &Reference::wave_rows; })
    kernel.wave_rows = [](const void* op) { return as_reference<Reference>(op).wave_rows(); };
  return kernel;
}

}  // namespace firstdiff
