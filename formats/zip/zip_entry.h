// The contents of the files in a zip archive.
#pragma once

#include <memory>
#include <string>

#include "base/descriptor.h"
#include "formats/zip/zip_directory.h"

namespace firstdiff {

/// Up to `count` first bytes. They are not checked against the CRC.
std::string zip_head(const ZipEntry& entry, int64_t count, const std::string& what);

/// Reads the whole entry, and throws unless its CRC matches.
void check_zip_crc(const ZipEntry& entry, const std::string& what);

/// A temporary file with the entry's checked bytes. It has no name, so nothing is left behind
/// however the process ends.
OwnedDescriptor unpack_to_nameless_file(const ZipEntry& entry, const std::string& what);

/// Opens the entries of one archive, and keeps only the few that were read last unpacked.
class ZipUnpacker {
 public:
  ZipUnpacker();

  /// The entry's bytes. The first read checks the whole entry's CRC. A stored entry is read in
  /// place; a deflated one is unpacked into memory or, if large, into a nameless temporary file.
  /// The result may outlive this object.
  [[nodiscard]] ArrayPtr open(ZipEntry entry, std::string what) const;

 private:
  class Recent;
  class Bytes;
  std::shared_ptr<Recent> recent_;
};

}  // namespace firstdiff
