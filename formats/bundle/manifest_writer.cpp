#include "formats/bundle/manifest_writer.h"

#include "formats/core/schema.h"

namespace firstdiff {
namespace {

int64_t count_json_values(const nlohmann::json& json) {
  int64_t count = 1;
  if (json.is_structured()) {
    for (const nlohmann::json& item : json) count += count_json_values(item);
  }
  return count;
}

/// The manifest with its long lists left empty.
nlohmann::json manifest_outline(const Recording& whole) {
  const Recording rest{.producer = whole.producer,
                       .referee = whole.referee,
                       .keep = whole.keep,
                       .stack = whole.stack,
                       .graph = {.name = whole.graph.name, .outputs = whole.graph.outputs},
                       .notes = whole.notes,
                       .rank = whole.rank};
  return {{"datasets", nlohmann::json::object()}, {"recording", to_json_value(rest)}};
}

}  // namespace

struct ManifestWriter::Addition {
  std::array<std::string, kListCount> texts;
  std::array<int64_t, kListCount> items{};  ///< Each list's length after the addition.
  int64_t bytes = 0;
  int64_t values = 0;
  int64_t largest = 0;  ///< The most values in an item.

  void add(ListName list, const nlohmann::json& item, const std::string& key = "") {
    const std::string piece = (items[list]++ > 0 ? "," : "") + key + item.dump();
    texts[list] += piece;
    bytes += std::ssize(piece);
    const int64_t count = count_json_values(item);
    values += count;
    largest = std::max(largest, count);
  }

  template <class Item>
  void add_rest(ListName list, const std::vector<Item>& all) {
    while (items[list] < std::ssize(all)) add(list, to_json_value(all[items[list]]));
  }
};

void ManifestWriter::add_dataset(const std::string& name, DatasetEntry entry) {
  datasets_[name] = std::move(entry);
  undescribed_.push_back(name);
}

ItemCounts ManifestWriter::described() const {
  return {lists_[kStorages].items, lists_[kTensors].items, lists_[kSources].items,
          lists_[kLayers].items, lists_[kResults].items};
}

int64_t ManifestWriter::stored_bytes() const {
  int64_t bytes = frame_bytes_;
  for (const List& list : lists_) bytes += std::ssize(list.tail);
  return bytes;
}

ManifestWriter::Addition ManifestWriter::addition_for(const Recording& recording) const {
  Addition addition;
  for (size_t i = 0; i < kListCount; ++i) addition.items[i] = lists_[i].items;
  for (const std::string& name : undescribed_)
    addition.add(kDatasets, to_json_value(datasets_.at(name)), text("\"{}\":", name));
  addition.add_rest(kStorages, recording.graph.storages);
  addition.add_rest(kTensors, recording.graph.tensors);
  addition.add_rest(kSources, recording.graph.sources);
  addition.add_rest(kLayers, recording.graph.layers);
  addition.add_rest(kTensorRecords, recording.tensors);
  addition.add_rest(kLayerRecords, recording.layers);
  addition.add_rest(kResults, recording.results);
  return addition;
}

void ManifestWriter::check_limits(const Addition& addition, int64_t percent) const {
  const auto check = [&](int64_t count, int64_t limit, const char* what) {
    if (count > limit * percent / 100)
      fail("cannot write the bundle: its description has reached the limit of {} {}", limit, what);
  };
  check(addition.items[kLayers], limits_.layers, "layers");
  check(std::ranges::max(addition.items), limits_.items, "tensors");
  check(bytes_ + addition.bytes + kListCount * kChunkBytes, limits_.bytes,
        "bytes");  // With padding.
  // The model's outputs come at the end, and any tensor may be one.
  const int64_t outputs = percent < 100 ? addition.items[kTensors] : 0;
  check(values_ + addition.values + outputs, limits_.values, "values");
  check(addition.largest, limits_.values_at_once / 2, "values for one layer");
}

void ManifestWriter::append(const Addition& addition) {
  // After this nothing can fail halfway.
  for (size_t i = 0; i < kListCount; ++i)
    lists_[i].tail.reserve(lists_[i].tail.size() + addition.texts[i].size());
  for (size_t i = 0; i < kListCount; ++i) {
    lists_[i].tail += addition.texts[i];
    lists_[i].items = addition.items[i];
  }
  undescribed_.clear();
  bytes_ += addition.bytes;
  values_ += addition.values;
}

void ManifestWriter::compress_whole_chunks(List& list) {
  const size_t before = list.frames.size();
  const auto drop_compressed = [&](List* it) {
    it->tail.erase(0, (it->frames.size() - before) * kChunkBytes);
  };
  const std::unique_ptr<List, decltype(drop_compressed)> dropping(&list, drop_compressed);
  for (auto rest = std::as_bytes(std::span(list.tail)); rest.size() >= kChunkBytes;
       rest = rest.subspan(kChunkBytes)) {
    const auto frame = encoder_.encode(rest.first(kChunkBytes), {1, kChunkBytes});
    list.frames.emplace_back(frame.begin(), frame.end());
    frame_bytes_ += std::ssize(frame);
  }
}

void ManifestWriter::describe(const Recording& recording,
                              const std::function<void(int64_t)>& make_room) {
  validate_additions(recording, described());
  for (List& list : lists_) compress_whole_chunks(list);
  const Addition addition = addition_for(recording);
  check_limits(addition, 99);
  make_room(addition.bytes);
  append(addition);
}

void ManifestWriter::describe_again(const Recording& recording,
                                    const std::function<void(int64_t)>& make_room) {
  ManifestWriter fresh(limits_);
  for (const auto& [name, entry] : datasets_) fresh.add_dataset(name, entry);
  fresh.describe(recording, make_room);
  *this = std::move(fresh);
}

EncodedManifest ManifestWriter::finish(const Recording& recording) {
  validate_manifest(recording, datasets_);
  nlohmann::json outline = manifest_outline(recording);
  Addition addition = addition_for(recording);
  addition.bytes += std::ssize(outline.dump());
  addition.values += count_json_values(outline);
  addition.largest = std::max(addition.largest, count_json_values(outline));
  check_limits(addition, 100);
  append(std::exchange(addition, {}));

  List whole;
  const auto put = [&](std::string_view before, ListName name) {
    List& list = lists_[name];
    whole.tail += before;
    if (!list.frames.empty()) {  // Spaces fill the chunk, so that these can follow as they are.
      whole.tail.resize(chunk_count(std::ssize(whole.tail)) * kChunkBytes, ' ');
      compress_whole_chunks(whole);
      std::ranges::move(list.frames, std::back_inserter(whole.frames));
    }
    whole.tail += std::exchange(list.tail, {});
    compress_whole_chunks(whole);
  };
  const auto put_other_members = [&](nlohmann::json& object, const std::vector<std::string>& done) {
    for (const std::string& key : done) object.erase(key);
    whole.tail += "]," + object.dump().substr(1);
  };
  put(R"({"datasets":{)", kDatasets);
  put(R"(},"recording":{"graph":{"storages":[)", kStorages);
  put(R"(],"tensors":[)", kTensors);
  put(R"(],"sources":[)", kSources);
  put(R"(],"layers":[)", kLayers);
  put_other_members(outline["recording"]["graph"], {"storages", "tensors", "sources", "layers"});
  put(R"(,"tensors":[)", kTensorRecords);
  put(R"(],"layers":[)", kLayerRecords);
  put(R"(],"results":[)", kResults);
  put_other_members(outline["recording"], {"graph", "tensors", "layers", "results"});
  whole.tail += "}";
  compress_whole_chunks(whole);

  const auto layout = DatasetLayout::for_values(
      DType::kUInt8, std::ssize(whole.frames) * kChunkBytes + std::ssize(whole.tail));
  if (!whole.tail.empty()) {
    const auto frame = encoder_.encode(std::as_bytes(std::span(whole.tail)), layout.format());
    whole.frames.emplace_back(frame.begin(), frame.end());
  }
  return {layout, std::move(whole.frames)};
}

}  // namespace firstdiff
