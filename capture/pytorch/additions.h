// What the core in the user's process sends to the process that writes the bundle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <boost/describe/class.hpp>
#include "formats/core/recording.h"

namespace firstdiff::pytorch {

/// Some or all of the bytes of a dataset. The pieces of one come in their order.
struct ValuePiece {
  std::string label;
  TensorType type;
  std::string base;  ///< As in BundleWriter::write().
  int64_t bytes = 0;
  int64_t shared_at = -1;  ///< Its place in the SharedMemory, unless it is in `small`.
  std::string small;
};

/// An operator that is about to run. It becomes a layer if the process dies before the next
/// message.
struct BegunLayer {
  Layer layer;
  std::vector<uint64_t> input_digests;
};

/// News of a layer for which is_suspect() holds. Without a `use`, it gives the latest such layer
/// its number.
struct SuspectNews {
  int64_t number = 0;
  std::string use;  ///< A sentence on how the program has used the elements, which makes it wrong.
};
BOOST_DESCRIBE_STRUCT(SuspectNews, (), (number, use))

/// The items that follow those of the earlier messages in each of a recording's lists.
struct Additions {
  std::vector<ValuePiece> values;
  std::vector<Storage> storages;
  std::vector<Tensor> tensors;
  std::vector<std::optional<TensorRecord>> tensor_records;
  std::vector<Source> sources;
  std::vector<Layer> layers;
  std::vector<LayerRecord> layer_records;
  std::vector<ProgramResult> results;  ///< The program took them before these layers ran.
  Notes notes;
  std::optional<BegunLayer> begun;
  std::vector<StorageId> freed;
  std::string stack;  ///< An Event as JSON, or empty.
  std::optional<int64_t> rank;
  bool is_last = false;
  bool cut_short = false;  ///< An error other than a failed check ended the script.
  std::optional<SuspectNews> suspect;
};

/// Adds a layer whose results are unknown. It gets one empty output.
void add_unfinished_layer(Recording& recording, BegunLayer begun, const std::string& reason,
                          bool crashed);

}  // namespace firstdiff::pytorch
