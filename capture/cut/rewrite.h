// Copying a bundle with fewer layers or fewer values. No layer runs, and the findings are kept.
#pragma once

#include <limits>
#include <optional>
#include <set>

#include "capture/cut/slice.h"
#include "formats/core/note.h"

namespace firstdiff {

/// Which layer outputs keep all their values. The others keep only a sample.
enum class WholeOutputs { kAll, kFinal, kNone };

struct RewriteOptions {
  WholeOutputs outputs = WholeOutputs::kAll;
  std::set<TensorId> left_out;  ///< Sources of the whole graph that keep only their digests.
  Notes notes;
  int64_t most_bytes = std::numeric_limits<int64_t>::max();
};

/// Returns nothing if the file grows beyond `most_bytes`.
std::optional<Recording> rewrite(const Bundle& bundle, const Slice& slice,
                                 const RewriteOptions& options, const std::filesystem::path& path);

/// The note for a slice's bundle: where its last layer was, and why other layers came with it.
std::string slice_note(const Graph& whole, const Slice& slice);

}  // namespace firstdiff
