// The values that the importer needs before the model runs, because they decide a shape or a
// branch.
#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/import/model/model_builder.h"

namespace firstdiff {

/// The most elements of a constant that the importer makes, or of a value that it reads.
constexpr int64_t kMostImportElements = int64_t{1} << 22;
/// The limit on all such constants together. It is needed because each may take only a few bytes of
/// the file.
constexpr int64_t kMostImportElementsInAll = 16 * kMostImportElements;
/// The limit on the outputs of all the layers that run at import, which stay in memory.
constexpr int64_t kMostEvaluatedElements = int64_t{1} << 29;

/// Runs the layers that lead to a value on the CPU. Where a value follows from the model's inputs,
/// another machine may round it otherwise. A recording or an earlier run then has the last word,
/// and failing those the value becomes an Assumption.
class EarlyValues {
 public:
  explicit EarlyValues(ModelBuilder& builder) : builder_(builder) {}

  /// Call this after each layer that is added to the graph.
  void follow_last_layer();

  // An error of these starts with `need`.
  ArrayPtr values(TensorId id, const std::string& need);
  int64_t nonzero_count(TensorId id, const std::string& need);

  /// The generated inputs that these values have depended on so far.
  [[nodiscard]] const std::set<std::string>& generated_inputs() const { return generated_; }

 private:
  void follow_new_sources();
  [[nodiscard]] ArrayPtr given_by_a_run(TensorId id) const;
  ArrayPtr known(TensorId id);
  std::set<size_t> layers_needed_for(TensorId target, const std::string& need);
  ArrayPtr evaluate(TensorId target, const std::string& need);
  void assume(TensorId id, const ArrayPtr& values, bool count_only);

  ModelBuilder& builder_;
  size_t followed_sources_ = 0;
  std::map<TensorId, Recipe> recipes_;
  std::map<TensorId, size_t> producers_;
  std::set<TensorId> from_data_;  ///< They follow from an input's values, and not only its shape.
  std::map<TensorId, TensorId> settings_;  ///< The small generated input that each follows from.
  std::map<TensorId, ArrayPtr> evaluated_;
  std::set<std::string> generated_;
  int64_t evaluated_elements_ = 0;
};

}  // namespace firstdiff
