#include "formats/bundle/file_driver.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <new>

#include "base/profile.h"
#include "formats/bundle/hdf5_calls.h"

namespace firstdiff {
namespace {

struct DriverSettings {
  DriverFile* file;
};

struct DriverHandle : H5FD_t {
  DriverFile* file = nullptr;
  haddr_t allocated = 0;  ///< The end of the addresses that HDF5 has handed out.
};

DriverFile& file_behind(const H5FD_t* handle) {
  return *static_cast<const DriverHandle*>(handle)->file;
}

// Passing the limit would raise SIGXFSZ, which kills the process unless it is ignored.
bool passes_size_limit(uint64_t end) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur;
}

bool may_write_up_to(DriverFile& file, uint64_t end) {
  if (file.write_error == 0 && passes_size_limit(end)) file.write_error = EFBIG;
  return file.write_error == 0;
}

H5FD_t* driver_open(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*limit*/) {
  const auto* settings = static_cast<const DriverSettings*>(H5Pget_driver_info(access));
  if (settings == nullptr) return nullptr;
  return new (std::nothrow) DriverHandle{{}, settings->file};
}

herr_t driver_close(H5FD_t* handle) {
  delete static_cast<DriverHandle*>(handle);
  return 0;
}

herr_t driver_query(const H5FD_t* /*handle*/, unsigned long* features) {
  *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
  return 0;
}

haddr_t driver_get_allocated(const H5FD_t* handle, H5FD_mem_t /*type*/) {
  return static_cast<const DriverHandle*>(handle)->allocated;
}

herr_t driver_set_allocated(H5FD_t* handle, H5FD_mem_t /*type*/, haddr_t end) {
  static_cast<DriverHandle*>(handle)->allocated = end;
  return 0;
}

haddr_t driver_get_size(const H5FD_t* handle, H5FD_mem_t /*type*/) {
  return file_behind(handle).size;
}

herr_t driver_read(H5FD_t* handle, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                   size_t size, void* buffer) {
  const DriverFile& file = file_behind(handle);
  if (file.postponed == nullptr || file.postponed->buffer.data() != buffer)
    return file.read(address, {static_cast<std::byte*>(buffer), size}) ? 0 : -1;
  file.postponed->address = address;
  file.postponed->size = size;
  return 0;
}

herr_t driver_write(H5FD_t* handle, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address,
                    size_t size, const void* buffer) {
  const Timed timed("writing the file");
  DriverFile& file = file_behind(handle);
  const auto* bytes = static_cast<const std::byte*>(buffer);
  for (size_t done = 0; done < size && may_write_up_to(file, address + size);) {
    const ssize_t count = pwrite(file.descriptor.get(), bytes + done, size - done,
                                 static_cast<off_t>(address + done));
    if (count > 0) {
      done += static_cast<size_t>(count);
    } else if (count == 0 || errno != EINTR) {
      file.write_error = count == 0 ? ENOSPC : errno;
    }
  }
  file.size = std::max<uint64_t>(file.size, address + size);
  return 0;
}

herr_t driver_truncate(H5FD_t* handle, hid_t /*transfer*/, hbool_t /*closing*/) {
  DriverFile& file = file_behind(handle);
  const haddr_t end = static_cast<DriverHandle*>(handle)->allocated;
  if (end != file.size && may_write_up_to(file, end) &&
      ftruncate(file.descriptor.get(), static_cast<off_t>(end)) != 0) {
    file.write_error = errno;
  }
  file.size = end;
  return 0;
}

hid_t register_file_driver() {
  H5FD_class_t driver{};  // Filled by name, as its layout differs between versions of HDF5.
#if H5_VERSION_GE(1, 14, 0)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 511;  // From the range that HDF5 leaves to unregistered drivers.
#endif
  driver.name = "firstdiff";
  driver.maxaddr = std::numeric_limits<off_t>::max();
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.fapl_size = sizeof(DriverSettings);
  driver.open = driver_open;
  driver.close = driver_close;
  driver.query = driver_query;
  driver.get_eoa = driver_get_allocated;
  driver.set_eoa = driver_set_allocated;
  driver.get_eof = driver_get_size;
  driver.read = driver_read;
  driver.write = driver_write;
  driver.truncate = driver_truncate;
  const hid_t id = H5FDregister(&driver);
  check_hdf5(id);
  return id;
}

}  // namespace

bool DriverFile::read(uint64_t address, std::span<std::byte> to) const {
  const Timed timed("reading the file");
  const size_t present = address < size ? std::min<uint64_t>(to.size(), size - address) : 0;
  size_t done = 0;
  while (done < present) {
    const ssize_t count = pread(descriptor.get(), to.data() + done, present - done,
                                static_cast<off_t>(start + address + done));
    if (count == 0) break;
    if (count > 0) {
      done += static_cast<size_t>(count);
    } else if (errno != EINTR) {
      read_error = errno;
      return false;
    }
  }
  std::ranges::fill(to.subspan(done), std::byte{0});
  return true;
}

int DriverFile::reserve(uint64_t end) {
  constexpr uint64_t kStep = 16 << 10;
  if (end <= reserved) return 0;
  end += kStep;
  if (passes_size_limit(end)) return EFBIG;
  const Timed timed("writing the file");
  int code = EINTR;
  while (code == EINTR) {
    code = posix_fallocate(descriptor.get(), static_cast<off_t>(reserved),
                           static_cast<off_t>(end - reserved));
  }
  if (code == 0) reserved = end;
  return code;
}

void use_driver_file(const H5::FileAccPropList& access, DriverFile& file) {
  static const hid_t kDriver = register_file_driver();
  const DriverSettings settings{&file};
  access.setDriver(kDriver, &settings);

  // The cache counts a header by its size in the file, and in memory it is some twenty times that.
  // Each dataset is used once, so a cache that grew with the misses would gain nothing.
  H5AC_cache_config_t cache{.version = H5AC__CURR_CACHE_CONFIG_VERSION};
  check_hdf5(H5Pget_mdc_config(access.getId(), &cache));
  cache.initial_size = cache.min_size = cache.max_size = size_t{1} << 20;
  check_hdf5(H5Pset_mdc_config(access.getId(), &cache));
}

}  // namespace firstdiff
