// The table of contents of a zip archive, zip64 included.
//
// No library that Debian 12 can link statically does this. Its minizip 1.1 ignores zip64 sizes and
// offsets, which NumPy writes for every npz file above 2 GiB. libarchive reads entries only in
// their order, and gives neither their packed sizes nor their CRCs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/core/array.h"

namespace firstdiff {

struct ZipEntry {
  std::string name;
  ArrayPtr packed;     ///< Its bytes as they lie in the archive.
  int64_t offset = 0;  ///< Where those bytes start in the archive.
  bool deflated = false;
  int64_t size = 0;  ///< Its size when unpacked.
  uint32_t crc = 0;  ///< Of the unpacked bytes.
};

inline bool starts_as_zip(std::string_view head) {
  return head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
}

/// The files in `archive`, without its folders and what macOS adds. Their names have forward
/// slashes, and must never be used as paths. `what` names the archive in errors.
std::vector<ZipEntry> list_zip(const ArrayPtr& archive, const std::string& what);

}  // namespace firstdiff
