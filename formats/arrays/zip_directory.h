// The table of contents of a zip archive, zip64 included.
//
// Parsed here because Debian 12's minizip 1.1 ignores zip64 sizes and offsets, which NumPy writes
// for every npz file above 2 GiB.
#pragma once

#include <string>
#include <vector>

#include "formats/array.h"

namespace firstdiff {

struct ZipEntry {
  std::string name;
  ArrayPtr packed;  ///< Its bytes as they lie in the archive.
  bool deflated = false;
  int64_t size = 0;  ///< Unpacked.
  uint32_t crc = 0;  ///< Of the unpacked bytes.
};

/// The files in `archive`, without its folders. `what` names the archive in errors.
std::vector<ZipEntry> list_zip(const ArrayPtr& archive, const std::string& what);

}  // namespace firstdiff
