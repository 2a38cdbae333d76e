// Finding a weight among the arrays of a checkpoint, by its digests.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "formats/core/array.h"

namespace firstdiff {

/// Each array is hashed once for each layout that a weight asks for.
class WeightFinder {
 public:
  /// A weight of the same name tries this array first.
  void add(ArrayPtr array, const std::string& name = {});
  [[nodiscard]] bool empty() const { return by_count_.empty(); }

  /// A file may hold the weight itself, or the storage of which it is a transposed or partial view.
  /// Null if none does.
  ArrayPtr find(const Tensor& weight, const Storage& storage, const std::vector<uint64_t>& digests);

  struct Layout {
    TensorType type;
    Shape strides;
    int64_t offset = 0;
    int64_t count = 0;  ///< The elements of the whole array.
  };

 private:
  ArrayPtr find_view(const Layout& layout, const std::vector<uint64_t>& digests,
                     const std::string& name);

  struct Hashed {
    std::vector<ArrayPtr> waiting;  ///< Those of the layout's shape come last, and are tried first.
    std::map<std::vector<uint64_t>, ArrayPtr> by_digests;
  };

  std::multimap<int64_t, ArrayPtr> by_count_;
  std::map<std::string, ArrayPtr> by_name_;
  std::map<std::tuple<DType, Shape, Shape, int64_t, int64_t>, Hashed> hashed_;
};

}  // namespace firstdiff
