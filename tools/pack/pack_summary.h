// What `pack` made, and how it reports that.
#pragma once

#include <array>
#include <optional>

#include "tools/reduce/private_values.h"

namespace firstdiff {

enum class PackContents { kFull, kDigest, kLayer };
constexpr auto enum_names(PackContents /*tag*/) { return std::array{"full", "digest", "layer"}; }

struct PackSummary {
  PackContents contents = PackContents::kFull;
  std::string model;
  int64_t bytes = 0;
  std::vector<std::string> files;
  std::vector<std::string> left_out;  ///< Each is a sentence.
  std::string script;  ///< The layer that repro.py runs, and why that one. Empty without a script.
  int64_t layers = 0;
  bool abridged = false;  ///< It lost layers or their inputs, so a replay of it may differ.
  std::optional<bool> shows_fault;  ///< Whether a replay showed the fault, if one was tried.
  std::string warning;
  std::vector<PrivateValues> private_data;
};

/// Says what is inside, what is not, and whose data it is.
std::string summary_text(const PackSummary& summary);

nlohmann::ordered_json summary_json(const PackSummary& summary);

}  // namespace firstdiff
