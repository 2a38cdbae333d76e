// Writing the most complete zip that fits the size limit.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "formats/bundle/bundle.h"
#include "tools/pack/pack_summary.h"
#include "tools/pack/zip_script.h"

namespace firstdiff {

/// What GitHub takes as an attachment.
constexpr int64_t kUsualPackBytes = 25'000'000;

struct PackOptions {
  int64_t max_bytes = kUsualPackBytes;  ///< The zip must be smaller.
  bool no_weights = false;
  std::optional<int64_t> suspect;  ///< The position of the suspect layer.
  bool suspect_alone = false;      ///< Pack nothing else, even if it would fit.
  ScriptRequest script;
  std::string replay_words;  ///< The options that a replay needs, each after a space.
  std::string markdown;
  std::string page;               ///< Empty if the report has too many layers for one.
  std::string short_page;         ///< Takes the place of a page that does not fit.
  std::string warning;            ///< For README.txt and the notes of the bundle.
  std::filesystem::path scratch;  ///< An empty file that may be overwritten.
};

/// `shared` are the weights that the recipient has too, and that are left out. If nothing fits,
/// this throws an error that names the largest tensors.
PackSummary pack(const Bundle& bundle, const PackOptions& options, std::set<TensorId> shared,
                 const std::filesystem::path& path);

}  // namespace firstdiff
