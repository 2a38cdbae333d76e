// An HDF5 file driver that hides failed writes from HDF5 and keeps them for the caller.
//
// With its own drivers HDF5 cannot close a file on a full disk: the half-closed file stays in its
// tables, and the process crashes at exit. They also take file locks, which some network file
// systems refuse.
#pragma once

#include <H5Cpp.h>

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/descriptor.h"

namespace firstdiff {

/// The driver only notes the address and size of a read into `buffer`. The caller does that read
/// later, without holding HDF5's lock.
struct PostponedRead {
  std::vector<std::byte>& buffer;
  uint64_t address = 0;
  size_t size = 0;
};

struct DriverFile {
  OwnedDescriptor descriptor;
  uint64_t start = 0;  ///< The offset of HDF5's first byte, which is not 0 in a zip file.
  uint64_t size = 0;   ///< The size that HDF5 sees, even after a failed write.
  uint64_t reserved = 0;
  int write_error = 0;  ///< The errno of the first failed write. Later writes are dropped.
  mutable std::atomic<int> read_error = 0;     ///< The errno of the last failed read.
  mutable PostponedRead* postponed = nullptr;  ///< Guarded by HDF5's lock.

  /// Gives zeros past the end, where HDF5 reads ahead. Returns false if it fails. Any thread may
  /// call it.
  bool read(uint64_t address, std::span<std::byte> to) const;

  /// Reserves disk space up to `end`, which lengthens the file. Returns 0 or an errno.
  int reserve(uint64_t end);
};

/// Makes HDF5 use `file`, whatever name it is given. `file` must outlive the H5File. Call it
/// within with_hdf5().
void use_driver_file(const H5::FileAccPropList& access, DriverFile& file);

}  // namespace firstdiff
