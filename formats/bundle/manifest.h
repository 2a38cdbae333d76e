// The JSON document of a bundle: the recording, and what each dataset must hold.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/recording.h"

namespace firstdiff {

// The fixed names of docs/bundle-format.md.
constexpr std::string_view kHdf5Signature = "\x89HDF\r\n\x1a\n";
constexpr const char* kFormatAttribute = "format";
constexpr const char* kFormatName = "firstdiff bundle";
constexpr const char* kVersionAttribute = "version";
constexpr const char* kManifestDataset = "manifest";
constexpr const char* kTensorGroup = "tensors";

/// Room for some 250,000 layers. It bounds what a small file can make its reader allocate.
constexpr int64_t kMaxManifestBytes = int64_t{256} << 20;

struct DatasetEntry {
  DType dtype = DType::kFloat32;
  int64_t elements = 0;
  /// The checksum of each chunk's zstd frame. It ties the chunk to its dataset and position.
  std::vector<uint32_t> checksums;
};

struct Manifest {
  Recording recording;
  std::map<std::string, DatasetEntry> datasets;  ///< By path in the file.
};

/// What the dataset of a stored tensor holds: all its values, or a sample.
TensorType stored_type(const TensorType& type, Stored stored);

/// Both throw unless the recording is valid and each stored tensor has a dataset of its dtype and
/// length.
std::string manifest_text(const Manifest& manifest);
Manifest parse_manifest(std::string_view source);

}  // namespace firstdiff
