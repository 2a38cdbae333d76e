// The JSON document of a bundle: the recording, and what each dataset must hold.
#pragma once

#include <boost/describe/class.hpp>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/core/limits.h"
#include "formats/core/recording.h"

namespace firstdiff {

// The fixed names of docs/reference/bundle-format.md.
constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1a\n";
constexpr const char* kFormatAttribute = "format";
constexpr const char* kFormatName = "firstdiff bundle";
constexpr const char* kVersionAttribute = "version";
constexpr const char* kManifestDataset = "manifest";
constexpr const char* kChecksumAttribute = "checksum";
constexpr const char* kTensorGroup = "tensors";

/// These limits bound the memory that a small file can make its reader allocate.
struct ManifestLimits {
  int64_t bytes = int64_t{2} << 30;
  int64_t values = 64'000'000;  ///< A layer of PyTorch has about a hundred.
  /// The values that a reader holds as JSON at one time: the document without its long lists, and
  /// one item of those.
  int64_t values_at_once = 32'000'000;
  int64_t layers = kMaxLayers;
  int64_t items = 8'000'000;  ///< The length of each list other than the layers.
};

/// How much longer the text may be than what is stored of it.
constexpr int64_t kMaxManifestRatio = 2000;

struct DatasetEntry {
  DType dtype = DType::kFloat32;
  int64_t elements = 0;
  /// The checksum of each chunk's zstd frame. It ties the chunk to its dataset and position.
  std::vector<uint32_t> checksums;
  std::string base;  ///< If not empty, this is a patch to that dataset (patch.h).
};

BOOST_DESCRIBE_STRUCT(DatasetEntry, (), (dtype, elements, checksums, base))

using DatasetEntries = std::map<std::string, DatasetEntry>;  ///< By path in the file.

struct Manifest {
  Recording recording;
  DatasetEntries datasets;
};

/// What the dataset of a stored tensor holds: all its values, or a sample.
TensorType stored_type(const TensorType& type, Stored stored);

/// The names of a dataset that holds values, and then of the patches that lead from it to `name`.
/// Throws if one is missing or if they pass the limits.
std::vector<std::string> dataset_chain(const DatasetEntries& datasets, const std::string& name);

/// Throws unless the recording is valid and each stored tensor has a dataset of its dtype and
/// length.
void validate_manifest(const Recording& recording, const DatasetEntries& datasets);

/// A chunk's share of the manifest's checksum, which ties the chunk to its position.
constexpr int64_t manifest_checksum_term(int64_t chunk, uint32_t checksum) {
  return (chunk + 1) * checksum;
}

/// Parses and validates text that comes in pieces; an empty piece ends it. Only one layer or tensor
/// at a time is held as JSON.
Manifest parse_manifest(const std::function<std::string()>& next_piece,
                        const ManifestLimits& limits = {});

}  // namespace firstdiff
