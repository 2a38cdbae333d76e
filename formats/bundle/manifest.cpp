#include "formats/bundle/manifest.h"

#include "formats/fields.h"
#include "formats/json_fields.h"
#include "formats/limits.h"
#include "formats/recording_checks.h"

namespace firstdiff {

template <class Visit>
void fields(DatasetEntry& x, Visit&& visit) {
  visit("dtype", x.dtype);
  visit("elements", x.elements);
  visit("checksums", x.checksums);
}

template <class Visit>
void fields(Manifest& x, Visit&& visit) {
  visit("recording", x.recording);
  visit("datasets", x.datasets);
}

namespace {

// A full manifest of real layers has about 20 million.
constexpr int64_t kMaxManifestValues = 32'000'000;

// A layer takes hundreds of bytes once it is read, even if its text is {}.
void check_listed_layers(const nlohmann::json& json) {
  for (const char* path : {"/recording/graph/layers", "/recording/layers"}) {
    const nlohmann::json::json_pointer list(path);
    if (json.contains(list)) check_layer_count(std::ssize(json[list]), "it");
  }
}

void validate_dataset_entry(const std::string& name, const DatasetEntry& entry) {
  const std::string prefix = text("{}/", kTensorGroup);
  if (!name.starts_with(prefix) || name.size() == prefix.size() ||
      name.find_first_not_of("0123456789", prefix.size()) != std::string::npos) {
    fail("'{}' is not a name that a dataset may have", name);
  }
  const int64_t chunks = chunk_count(byte_count({entry.dtype, {entry.elements}}));
  if (std::ssize(entry.checksums) != chunks) {
    fail("dataset '{}' has {} but {}", name, count_text(chunks, "chunk"),
         count_text(std::ssize(entry.checksums), "checksum"));
  }
}

void validate_dataset_use(const Manifest& manifest, const Tensor& tensor,
                          const TensorRecord& record) {
  const auto found = manifest.datasets.find(record.dataset);
  if (found == manifest.datasets.end()) {
    fail("tensor '{}' is stored in dataset '{}', which is absent", tensor.name, record.dataset);
  }
  const DatasetEntry& entry = found->second;
  const TensorType needed = stored_type(tensor.type, record.stored);
  if (entry.dtype != needed.dtype || entry.elements != element_count(needed.shape)) {
    fail("tensor '{}' needs {}, but dataset '{}' holds {}", tensor.name, type_text(needed),
         record.dataset, type_text({entry.dtype, {entry.elements}}));
  }
}

void validate_manifest(const Manifest& manifest) {
  const Recording& recording = manifest.recording;
  validate(recording);
  for (const auto& [name, entry] : manifest.datasets) validate_dataset_entry(name, entry);
  for (size_t id = 0; id < recording.tensors.size(); ++id) {
    const auto& record = recording.tensors[id];
    if (record && record->stored != Stored::kNothing) {
      validate_dataset_use(manifest, recording.graph.tensors[id], *record);
    }
  }
}

}  // namespace

TensorType stored_type(const TensorType& type, Stored stored) {
  return stored == Stored::kSample ? TensorType{type.dtype, {kSampleSize}} : type;
}

std::string manifest_text(const Manifest& manifest) {
  validate_manifest(manifest);
  std::string source = to_json_value(manifest).dump();
  check_json_limits(source, "the description of the run", kMaxManifestValues);
  return source;
}

Manifest parse_manifest(std::string_view source) {
  check_json_limits(source, "it", kMaxManifestValues);
  const nlohmann::json json = parse_json_text(source, "it");
  // Left to its default, this would be an empty model, in which no comparison finds a fault.
  if (!json.contains("recording")) fail("it has no recording");
  check_listed_layers(json);
  auto manifest = from_json_value<Manifest>(json);
  validate_manifest(manifest);
  return manifest;
}

}  // namespace firstdiff
