#include "kernels/cuda/driver/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "kernels/core/backend.h"

namespace firstdiff::cuda {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  link_map* map = nullptr;
  if (handle_ == nullptr || dlinfo(handle_, RTLD_DI_LINKMAP, &map) != 0) {
    const char* reason = dlerror();
    fail<StackUnavailable>("cannot load {}: {}", name, reason != nullptr ? reason : "no reason");
  }
  file_ = real_path(map->l_name);
}

void* SharedLibrary::find(const char* symbol) {
  void* address = dlsym(handle_, symbol);
  Dl_info info{};
  if (address != nullptr && dladdr(address, &info) != 0 && info.dli_fname != nullptr) {
    suppliers_.emplace(info.dli_fname, symbol);
  }
  return address;
}

std::vector<MappedFile> mapped_files() {
  std::vector<MappedFile> files;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* list) {
        if (info->dlpi_name != nullptr && *info->dlpi_name != '\0') {
          static_cast<std::vector<MappedFile>*>(list)->push_back({info->dlpi_name, {}});
        }
        return 0;
      },
      &files);
  for (MappedFile& file : files) file.real = real_path(file.opened);
  return files;
}

uint64_t load_count() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* result) {
        *static_cast<uint64_t*>(result) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::canonical(path, error);
  return error ? path : resolved;
}

void fail_call(Failure failure, const std::string& library, const char* call,
               const std::string& status) {
  switch (failure) {
    case Failure::kOutOfMemory:
      fail<LibraryOutOfMemory>("out of GPU memory: {} could not allocate in {}", library, call);
    case Failure::kUnsupported: fail<Unsupported>("{} refused {}: {}", library, call, status);
    case Failure::kBrokenStack:
      fail<StackUnavailable>(
          "{} cannot work here: {} gave {}; its parts may be missing or mixed, the driver too old "
          "or the GPU full",
          library, call, status);
    case Failure::kFault: break;
  }
  fail<DeviceFault>("{} failed in {}: {}", library, call, status);
}

void Api::lacks(const char* call) const {
  fail<Unsupported>("{} has no function {}; the library is too old or incomplete",
                    library_.file().string(), call);
}

std::string Version::dotted() const { return text("{}.{}.{}", major, minor, patch); }

Version query_version(const Entry<int, int*>& get_property) {
  Version version;
  if (!get_property.exists() || get_property.status(0, &version.major) != 0 ||
      get_property.status(1, &version.minor) != 0 || get_property.status(2, &version.patch) != 0) {
    fail<StackUnavailable>("{} gives no version; the library is damaged or lacks its parts",
                           get_property.name());
  }
  return version;
}

std::string cuda_version_text(int64_t version) {
  return text("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace firstdiff::cuda
