#include "formats/bundle/manifest.h"

#include <algorithm>

#include "base/error.h"
#include "formats/bundle/patch.h"
#include "formats/core/recording_checks.h"

namespace firstdiff {
namespace {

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

void validate_dataset_use(const DatasetEntries& datasets, const Tensor& tensor,
                          const TensorRecord& record) {
  if (!datasets.contains(record.dataset)) {
    fail("tensor '{}' is stored in dataset '{}', which is absent", tensor.name, record.dataset);
  }
  const DatasetEntry& entry = datasets.at(dataset_chain(datasets, record.dataset).front());
  const TensorType needed = stored_type(tensor.type, record.stored);
  if (entry.dtype != needed.dtype || entry.elements != element_count(needed.shape)) {
    fail("tensor '{}' needs {}, but dataset '{}' holds {}", tensor.name, type_text(needed),
         record.dataset, type_text({entry.dtype, {entry.elements}}));
  }
}

}  // namespace

TensorType stored_type(const TensorType& type, Stored stored) {
  return stored == Stored::kSample ? TensorType{type.dtype, {kSampleSize}} : type;
}

std::vector<std::string> dataset_chain(const DatasetEntries& datasets, const std::string& name) {
  std::vector<std::string> chain{name};
  int64_t room = kMaxPatchedBytes / size_of(DType::kUInt64);
  for (const DatasetEntry* entry = &datasets.at(name); !entry->base.empty();
       entry = &datasets.at(chain.emplace_back(entry->base))) {
    if (entry->dtype != DType::kUInt64 || entry->elements < 0 || entry->elements % 2 != 0 ||
        !datasets.contains(entry->base))
      fail("dataset '{}' is no valid patch", chain.back());
    room -= entry->elements;
    if (room < 0 || std::ssize(chain) > kMaxPatches)
      fail("dataset '{}' needs too many patches, or too large ones", name);
  }
  std::ranges::reverse(chain);
  return chain;
}

void validate_manifest(const Recording& recording, const DatasetEntries& datasets) {
  validate(recording);
  for (const auto& [name, entry] : datasets) validate_dataset_entry(name, entry);
  for (size_t id = 0; id < recording.tensors.size(); ++id) {
    const auto& record = recording.tensors[id];
    if (record && record->stored != Stored::kNothing) {
      validate_dataset_use(datasets, recording.graph.tensors[id], *record);
    }
  }
}

}  // namespace firstdiff
