// What `reduce` and `pack` made, as plain data.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

/// How far one dimension of the failing layer shrank.
struct Threshold {
  std::string dimension;
  int64_t from = 0;
  int64_t to = 0;                   ///< The fault shows at this size.
  std::optional<int64_t> right_at;  ///< The largest size below it that was run and was right.
};

/// A source whose values are the user's own, or were computed from those.
struct PrivateValues {
  std::string tensor;
  SourceKind kind = SourceKind::kInput;
  bool left_out = false;  ///< Only what was computed from it is there, which may be a plain copy.
};

std::vector<PrivateValues> private_values(const Graph& graph);

struct Reduction {
  std::string layer;
  bool checked = false;  ///< The fault was seen in a run of the very case that was written.
  int64_t runs = 0;
  int64_t bytes = 0;
  std::vector<Threshold> thresholds;
  std::vector<PrivateValues> real;
};

enum class PackContents { kFull, kDigest, kLayer };
constexpr auto enum_names(PackContents /*tag*/) { return std::array{"full", "digest", "layer"}; }

struct Packing {
  PackContents contents = PackContents::kFull;
  std::string model;
  int64_t bytes = 0;
  std::vector<std::string> files;
  std::vector<std::string> left_out;  ///< Sentences.
  int64_t layers = 0;
  bool abridged = false;  ///< It lost layers or their inputs, so a replay of it may go otherwise.
  std::optional<bool> shows_fault;  ///< Empty unless a replay here failed or passed it.
  std::string warning;
  std::vector<PrivateValues> real;
};

}  // namespace firstdiff
