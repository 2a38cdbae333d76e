#include "formats/core/program_results.h"

#include <algorithm>
#include <limits>

#include "base/text.h"

namespace firstdiff {
namespace {

constexpr size_t kNoResult = std::numeric_limits<size_t>::max();

/// The bytes of one storage that results have seen, and whose writer has not been found yet.
class SoughtBytes {
 public:
  void add(int64_t first, int64_t end, size_t result) {
    remove(first, end);
    if (first < end) runs_[first] = {end, result};
  }

  void remove(int64_t first, int64_t end) {
    for (auto at = first_reaching(first); at != runs_.end() && at->first < end;) {
      const auto [start, run] = *at;
      at = runs_.erase(at);
      if (start < first) runs_[start] = {first, run.result};
      if (run.end > end) runs_[end] = run;
    }
  }

  /// A result that has seen some of these bytes, or kNoResult.
  size_t seen_by(int64_t first, int64_t end) {
    const auto at = first_reaching(first);
    return first < end && at != runs_.end() && at->first < end ? at->second.result : kNoResult;
  }

 private:
  struct Run {
    int64_t end = 0;
    size_t result = 0;
  };

  std::map<int64_t, Run>::iterator first_reaching(int64_t byte) {
    const auto next = runs_.upper_bound(byte);
    return next != runs_.begin() && std::prev(next)->second.end > byte ? std::prev(next) : next;
  }

  std::map<int64_t, Run> runs_;  ///< By their first bytes.
};

struct SeenVersion {
  TensorId written = kNoTensor;
  bool is_output = false;  ///< A layer wrote it, and gave it values.
  std::vector<size_t> results;
};
using SeenVersions = std::map<int64_t, SeenVersion, std::greater<>>;

/// Goes back through the versions of one storage.
void find_writers(const Recording& recording, const SeenVersions& versions,
                  std::map<TensorId, size_t>& outputs) {
  const Graph& graph = recording.graph;
  SoughtBytes sought;
  for (const auto& [number, version] : versions) {
    if (version.written == kNoTensor) continue;
    const Tensor& written = graph.tensor(version.written);
    const auto [first, end] = byte_range(written);
    size_t earliest = kNoResult;
    for (auto result = version.results.rbegin(); result != version.results.rend(); ++result) {
      const TensorId seen = recording.results[*result].tensor;
      const auto [from, to] = byte_range(graph.tensor(seen));
      if (from < end && to > first) earliest = *result;
      if (seen != version.written) sought.add(from, to, *result);
    }
    earliest = std::min(earliest, sought.seen_by(first, end));
    if (earliest != kNoResult && version.is_output) outputs[version.written] = earliest;
    // Earlier values show through the gaps of a view that has any.
    if (byte_count(written.type) >= end - first) sought.remove(first, end);
  }
}

}  // namespace

std::map<TensorId, size_t> outputs_behind_results(const Recording& recording) {
  const Graph& graph = recording.graph;
  std::map<StorageId, SeenVersions> storages;
  for (size_t i = 0; i < recording.results.size(); ++i) {
    const Tensor& seen = graph.tensor(recording.results[i].tensor);
    storages[seen.storage][seen.version].results.push_back(i);
  }
  const auto note_write = [&](TensorId id, bool is_output) {
    const auto storage = storages.find(graph.tensor(id).storage);
    if (storage == storages.end()) return;
    SeenVersion& version = storage->second[graph.tensor(id).version];
    version.written = id;
    version.is_output = is_output;
  };
  for (const Source& source : graph.sources) note_write(source.tensor, false);
  for (const Layer& layer : graph.layers) {
    for (const auto& [id, role] : layer.outputs) note_write(id, role != Role::kUndefined);
  }
  std::map<TensorId, size_t> outputs;
  for (const auto& [storage, versions] : storages) find_writers(recording, versions, outputs);
  return outputs;
}

std::string result_text(const ProgramResult& result, const std::string& tensor) {
  const std::string step = result.step ? text(" in step {}", *result.step) : "";
  switch (result.kind) {
    case ResultKind::kReturned: {
      if (result.name.empty()) return text("{}, returned{}", tensor, step);
      const bool is_position = result.name.front() >= '0' && result.name.front() <= '9';
      return text("{}{}, returned{}", is_position ? "result " : "", result.name, step);
    }
    case ResultKind::kRead: return text("{}, read by {}{}", tensor, result.name, step);
    case ResultKind::kGradient:
      return result.name.empty() ? text("{}, a gradient{}", tensor, step)
                                 : text("gradient of {}{}", result.name, step);
    case ResultKind::kKept: break;
  }
  return tensor;
}

}  // namespace firstdiff
