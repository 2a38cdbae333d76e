// Writing a bundle again with fewer layers or fewer values. Nothing runs, and findings stay.
#pragma once

#include <limits>
#include <optional>
#include <set>

#include "capture/cut/slice.h"
#include "formats/core/note.h"

namespace firstdiff {

/// Which layer outputs stay whole, if they are. The others are sampled.
enum class WholeOutputs { kAll, kFinal, kNone };

struct RewriteOptions {
  WholeOutputs outputs = WholeOutputs::kAll;
  std::set<TensorId> left_out;  ///< Sources of the whole graph that keep only their digests.
  Notes notes;
  int64_t most_bytes = std::numeric_limits<int64_t>::max();
};

/// Empty, soon after the file has passed `most_bytes`, if it does.
std::optional<Recording> rewrite(const Bundle& bundle, const Slice& slice,
                                 const RewriteOptions& options, const std::filesystem::path& path);

/// For the notes of a slice's bundle: where its last layer was, and why it has others.
std::string slice_note(const Graph& whole, const Slice& slice);

}  // namespace firstdiff
