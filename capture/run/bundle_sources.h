// Bringing a bundle's inputs and weights back onto a device.
#pragma once

#include "capture/run/graph_memory.h"
#include "capture/run/transfer.h"

namespace firstdiff {

/// Opens a bundle, and also checks its layers against their shape rules.
Bundle open_bundle(const std::filesystem::path& path);

/// Throws the error for stored values that do not match their recorded digests.
[[noreturn]] void fail_damaged(const std::string& tensor);

/// The stored values of a source without a recipe. Throws if they were left out.
ArrayPtr source_values(const Bundle& bundle, TensorId tensor);

/// Generates or uploads each source, and throws unless its digests are the recorded ones. The
/// bundle and the transfer must outlive the result.
GraphMemory::SourceLoader bundle_sources(const Bundle& bundle, Transfer& transfer);

/// All values of each output, or null for an undefined one. Empty if any output is not stored.
std::vector<ArrayPtr> stored_outputs(const Bundle& bundle, const Layer& layer);

/// All values of the tensor called `name`: stored, generated, or a view of such.
ArrayPtr extract_tensor(const Bundle& bundle, const std::string& name);

}  // namespace firstdiff
