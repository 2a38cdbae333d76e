// What `pack` made, and how it reports that.
#pragma once

#include <array>
#include <optional>

#include "tools/reduce/private_values.h"

namespace firstdiff {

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

/// Says what is inside, what is not, and whose data it is.
std::string packing_text(const Packing& packing);

nlohmann::ordered_json packing_json(const Packing& packing);

}  // namespace firstdiff
