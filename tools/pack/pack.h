// Writing the richest zip that fits.
#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "formats/bundle/bundle.h"
#include "tools/pack/packing.h"

namespace firstdiff {

/// What GitHub takes as an attachment.
constexpr int64_t kUsualPackBytes = 25'000'000;

struct PackOptions {
  int64_t max_bytes = kUsualPackBytes;  ///< The zip is smaller.
  bool no_weights = false;
  std::optional<int64_t> suspect;  ///< A layer.
  bool suspect_alone = false;      ///< Pack nothing else, even if it would fit.
  Finding fault;                   ///< On the suspect's inputs as the bundle has them.
  bool on_gpu = false;
  bool altered = false;      ///< The replay changed how layers run, which a script cannot.
  std::string replay_words;  ///< The options that a replay needs, each after a space.
  std::string markdown;
  std::string warning;            ///< For README.txt and the notes of the bundle.
  std::filesystem::path scratch;  ///< An empty file that may be overwritten.
};

/// `shared` are the weights that both sides have. Throws, naming what is too large, if nothing
/// fits.
Packing pack(const Bundle& bundle, const PackOptions& options, std::set<TensorId> shared,
             const std::filesystem::path& path);

}  // namespace firstdiff
