// Finding a weight among the arrays of a checkpoint, by its digests.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "formats/core/array.h"

namespace firstdiff {

/// Each array is hashed once for each layout that a weight asks for.
class WeightFinder {
 public:
  /// A weight of the same name tries this array first. Add all before the first find().
  void add(ArrayPtr array, const std::string& name = {});
  [[nodiscard]] bool empty() const { return by_count_.empty(); }

  /// A file may hold the weight itself, or the storage of which it is a transposed or partial view.
  /// Null if none does.
  ArrayPtr find(const Tensor& weight, const Storage& storage, const std::vector<uint64_t>& digests);

  /// Hashes the arrays as they are on another thread, so that find() need not wait for them.
  void read_ahead();

  struct Layout {
    TensorType type;
    Shape strides;
    int64_t offset = 0;
    int64_t count = 0;  ///< The elements of the whole array.
  };

 private:
  struct Candidate {
    Candidate(ArrayPtr values, std::string key) : array(std::move(values)), name(std::move(key)) {}

    ArrayPtr array;
    std::string name;
    std::mutex mutex;  ///< For reading the array, and for `digests`.
    std::optional<std::vector<uint64_t>> digests;

    std::vector<uint64_t> digests_in(const Layout& layout);
  };

  struct Hashed {
    std::vector<Candidate*>
        waiting;  ///< Those of the layout's shape come last, and are tried first.
    std::map<std::vector<uint64_t>, ArrayPtr> by_digests;
  };

  ArrayPtr find_view(const Layout& layout, const std::vector<uint64_t>& digests,
                     const std::string& name);

  std::deque<Candidate> arrays_;
  std::multimap<int64_t, Candidate*> by_count_;
  std::map<std::tuple<DType, Shape, Shape, int64_t, int64_t>, Hashed> hashed_;
  std::jthread reader_;
};

}  // namespace firstdiff
