// A processor that runs firstdiff's own kernels: digests, comparison, the referee and simple ops.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "formats/core/recipe.h"
#include "kernels/core/memory.h"
#include "kernels/core/nonfinite.h"
#include "kernels/core/view.h"

namespace firstdiff {

struct Difference;
struct Invocation;
struct ErrorStatistics;

/// What one pass over a view's elements, in row-major order, tells of them.
struct ViewSummary {
  std::vector<uint64_t> digests;  ///< One per chunk.
  ValueKinds kinds = 0;
  /// The elements at sample_position(), or all of them if they are no more than a sample.
  std::vector<std::byte> sample;
};

struct SummaryRequest {
  View view;
  bool with_sample = false;
};

/// Kernels are started from one thread at a time, and have finished when the call returns.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual Memory& memory() = 0;

  /// One digest per chunk of contiguous bytes.
  virtual std::vector<uint64_t> digest(const void* data, int64_t bytes) = 0;

  /// On a GPU, all the views together cost one launch and one wait.
  virtual std::vector<ViewSummary> summarize(std::span<const SummaryRequest> requests) = 0;

  virtual void generate(const Recipe& recipe, const View& to) = 0;

  /// Copies between views of equal element count in row-major order, converting if dtypes differ.
  virtual void assign(const View& to, const View& from) = 0;

  /// Compares views of equal element count.
  virtual Difference difference(const View& a, const View& b) = 0;

  /// Fills the table of the invocation's stage, or its output if it names no stage.
  virtual void compute(const Invocation& invocation) = 0;

  /// Judges every element of the invocation's output against the float64 reference.
  virtual ErrorStatistics judge(const Invocation& invocation) = 0;
};

}  // namespace firstdiff
