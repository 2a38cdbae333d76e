#include "capture/live/bundle_stream.h"

#include <poll.h>

#include <algorithm>

#include "base/binary_codec.h"
#include "base/profile.h"
#include "formats/bundle/bundle.h"

namespace firstdiff::live {

std::string BundleStream::write(const std::string& label, const Packed& values,
                                const std::string& base) {
  constexpr int64_t kLargestInMessage = 16 << 10;
  const bool is_shared = values.bytes() > kLargestInMessage && shared_.largest_piece() > 0;
  const int64_t largest = is_shared ? shared_.largest_piece() : kChunkBytes;
  int64_t done = 0;
  do {
    pytorch::ValuePiece piece{label, values.type(), base, std::min(largest, values.bytes() - done)};
    if (is_shared) piece.shared_at = wait_for_room(piece.bytes);
    if (!is_shared) piece.small.resize(static_cast<size_t>(piece.bytes));
    values.read(done, is_shared ? shared_.at(piece.shared_at, piece.bytes)
                                : std::as_writable_bytes(std::span(piece.small)));
    done += piece.bytes;
    unsent_.push_back(std::move(piece));
    if (values.bytes() > kLargestInMessage) {
      pytorch::Additions only_values;
      send_now(only_values);
    }
  } while (done < values.bytes());
  return dataset_name(datasets_++);
}

int64_t BundleStream::wait_for_room(int64_t bytes) {
  const Timed timed("waiting for the writer");
  while (true) {
    if (const std::optional<int64_t> place = shared_.reserve(bytes)) return *place;
    // The writer says nothing until it has ended the recording.
    pollfd watched{.fd = socket_, .events = POLLIN, .revents = 0};
    if (poll(&watched, 1, 1) > 0) throw pytorch::Hangup();
  }
}

void BundleStream::send(Recording& recording, pytorch::Additions more) {
  Graph& graph = recording.graph;
  recording.tensors.resize(graph.tensors.size());
  for (; storages_ < graph.storages.size(); ++storages_)
    more.storages.push_back(graph.storages[storages_]);
  for (; tensors_ < graph.tensors.size(); ++tensors_) {
    more.tensors.push_back(graph.tensors[tensors_]);
    more.tensor_records.push_back(std::exchange(recording.tensors[tensors_], std::nullopt));
  }
  more.sources = std::exchange(graph.sources, {});
  more.layers = std::exchange(graph.layers, {});
  more.layer_records = std::exchange(recording.layers, {});
  more.results = std::exchange(recording.results, {});
  more.notes = std::exchange(recording.notes, {});
  send_now(more);
}

void BundleStream::send_now(pytorch::Additions& additions) {
  const Timed timed("sending to the writer");
  additions.values = std::exchange(unsent_, {});
  if (!channel_.send(to_bytes(additions))) throw pytorch::Hangup();
}

}  // namespace firstdiff::live
