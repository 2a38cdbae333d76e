#include <algorithm>
#include <array>
#include <istream>

#include "formats/bundle/manifest.h"
#include "formats/core/schema.h"

namespace firstdiff {
namespace {

class PieceStreamBuffer final : public std::streambuf {
 public:
  explicit PieceStreamBuffer(const std::function<std::string()>& next) : next_(next) {}

 private:
  int_type underflow() override {
    piece_ = next_();
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return piece_.empty() ? traits_type::eof() : traits_type::to_int_type(piece_.front());
  }

  const std::function<std::string()>& next_;
  std::string piece_;
};

/// Takes each item of the long lists out of the document as soon as it is parsed.
class ManifestParser {
 public:
  explicit ManifestParser(const ManifestLimits& limits) : limits_(limits) {}

  Manifest parse(std::istream& source) {
    Json rest;
    try {
      rest = Json::parse(
          source, [&](int depth, Event event, Json& json) { return keep(depth, event, json); });
    } catch (const Json::exception& error) {
      fail_to_parse_json("it", error);
    }
    // Left to its default, this would be an empty model, in which no comparison finds a fault.
    if (!rest.contains("recording")) fail("it has no recording");
    Manifest manifest;
    JsonFields::read(rest["recording"], recording_place_, manifest.recording);
    if (rest.contains("datasets"))
      JsonFields::read(rest["datasets"], datasets_place_, manifest.datasets);
    Recording& from = taken_.recording;
    Recording& to = manifest.recording;
    to.graph.storages = std::move(from.graph.storages);
    to.graph.tensors = std::move(from.graph.tensors);
    to.graph.sources = std::move(from.graph.sources);
    to.graph.layers = std::move(from.graph.layers);
    to.tensors = std::move(from.tensors);
    to.layers = std::move(from.layers);
    to.results = std::move(from.results);
    manifest.datasets.merge(taken_.datasets);
    return manifest;
  }

 private:
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;

  bool keep(int depth, Event event, const Json& json) {
    const bool outer = depth < std::ssize(keys_);
    if (event == Event::key) {
      if (outer) keys_.at(depth) = json.get<std::string>();
      return true;
    }
    if (event != Event::object_end && event != Event::array_end) count_value(depth);
    if (event == Event::object_start || event == Event::array_start) {
      if (depth + 1 < std::ssize(keys_)) keys_.at(depth + 1).reset();
      return true;
    }
    if (!outer || !take_item(depth, json)) return true;
    held_ = held_before_.at(depth);
    return false;
  }

  void count_value(int depth) {
    if (depth < std::ssize(held_before_)) held_before_.at(depth) = held_;
    if (depth > kMaxJsonDepth) fail("it is nested more than {} deep", kMaxJsonDepth);
    if (++values_ > limits_.values) fail("it holds more than {} values", limits_.values);
    if (++held_ > limits_.values_at_once)
      fail("it holds more than {} values in one place", limits_.values_at_once);
  }

  /// If this finished value is an item of a long list, reads it into `taken_` and returns true.
  bool take_item(int depth, const Json& json) {
    if (depth == 2 && keys_[1] == "datasets" && keys_[2]) {
      check_room(std::ssize(taken_.datasets), limits_.items, "datasets");
      JsonFields::read(json, {&datasets_place_, *keys_[2]}, taken_.datasets[*keys_[2]]);
      return true;
    }
    if (depth < 3 || keys_[1] != "recording" || keys_.at(depth)) return false;
    Recording& recording = taken_.recording;
    const std::optional<std::string>& list = keys_.at(depth - 1);
    const auto into = [&](const JsonPlace& owner, std::string_view name, auto& items) {
      if (list != name) return false;
      check_room(std::ssize(items), name == "layers" ? limits_.layers : limits_.items, name);
      const JsonPlace whole{&owner, name};
      const JsonPlace place{&whole, {}, std::ssize(items)};
      JsonFields::read(json, place, items.emplace_back());
      return true;
    };
    if (depth == 3) {
      return into(recording_place_, "tensors", recording.tensors) ||
             into(recording_place_, "layers", recording.layers) ||
             into(recording_place_, "results", recording.results);
    }
    Graph& graph = recording.graph;
    return keys_[2] == "graph" && (into(graph_place_, "storages", graph.storages) ||
                                   into(graph_place_, "tensors", graph.tensors) ||
                                   into(graph_place_, "sources", graph.sources) ||
                                   into(graph_place_, "layers", graph.layers));
  }

  static void check_room(int64_t count, int64_t most, std::string_view what) {
    if (count >= most) fail("it has more than {} {}", most, what);
  }

  const ManifestLimits& limits_;
  Manifest taken_;
  JsonPlace root_place_;
  JsonPlace datasets_place_{&root_place_, "datasets"};
  JsonPlace recording_place_{&root_place_, "recording"};
  JsonPlace graph_place_{&recording_place_, "graph"};
  // These have one entry for each depth, down to that of the graph's items.
  std::array<std::optional<std::string>, 5> keys_;  ///< Empty within a list.
  std::array<int64_t, 5> held_before_{};
  int64_t values_ = 0;
  int64_t held_ = 0;
};

}  // namespace

Manifest parse_manifest(const std::function<std::string()>& next_piece,
                        const ManifestLimits& limits) {
  PieceStreamBuffer buffer(next_piece);
  std::istream source(&buffer);
  Manifest manifest = ManifestParser(limits).parse(source);
  validate_manifest(manifest.recording, manifest.datasets);
  return manifest;
}

}  // namespace firstdiff
