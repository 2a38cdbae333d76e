// Running a stretch of one side's layers in float64, from the values at which the runs agreed.
#pragma once

#include <unordered_map>

#include "compare/align/held_values.h"
#include "compare/align/links.h"
#include "compare/align/sources.h"
#include "kernels/core/backend.h"

namespace firstdiff::align {

class Recomputation {
 public:
  struct Job {
    TensorId view = kNoTensor;
    std::vector<int64_t> layers;
    double work = 0;  ///< As work_of() counts it.
  };

  /// It runs the layers of `side`, and starts from the stored values of `supplier`. Where a digest
  /// bundle lacks those, it starts further back.
  Recomputation(const Runs& runs, const Links& links, const Sources& sources,
                Both<size_t> side_and_supplier);

  /// Empty if the view depends on a layer that only PyTorch can run, or on missing values.
  [[nodiscard]] std::optional<Job> job_for(TensorId view) const;
  /// Empty if an op refuses float64.
  std::optional<Values> run(const Job& job);

 private:
  /// The side and the write whose stored values stand for this write, if it is not to be computed.
  [[nodiscard]] std::optional<std::pair<size_t, TensorId>> stand_in(TensorId write) const;
  [[nodiscard]] std::optional<Held> values_of_write(TensorId write) const;
  bool run_layer(int64_t index);
  void keep_only_operands_of(std::span<const int64_t> layers, TensorId view);

  const Runs& runs_;
  const Links& links_;
  const Sources& sources_;
  size_t side_;
  size_t supplier_;
  std::unique_ptr<Backend> backend_;
  std::unordered_map<TensorId, Held> computed_;
  size_t bytes_ = 0;
  size_t most_bytes_;
};

}  // namespace firstdiff::align
