#include "kernels/cuda/driver/kernel_names.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "formats/core/kernel_name.h"
#include "kernels/core/backend.h"
#include "kernels/cuda/driver/cupti_api.h"
#include "kernels/cuda/driver/library_name.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff::cuda {
namespace {

/// Where CUPTI may be, relative to a CUDA library: beside it, in a wheel, or in a toolkit.
constexpr std::array kCuptiFolders{".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64",
                                   "../../../extras/CUPTI/lib64"};

thread_local std::vector<std::string>* watched_kernels = nullptr;

/// Called on entry to a launch and on exit.
void note_launch(void* /*user*/, int domain, uint32_t call, const void* data) noexcept {
  // For any other call the name may be a wild pointer.
  if (watched_kernels == nullptr || data == nullptr || domain != cupti::kDriverDomain ||
      std::count(cupti::kLaunchCalls.begin(), cupti::kLaunchCalls.end(), call) == 0) {
    return;
  }
  const char* symbol = static_cast<const cupti::CallbackData*>(data)->symbol_name;
  if (symbol == nullptr || *symbol == '\0') return;
  try {
    add_kernel_names(*watched_kernels, {readable_kernel_name(symbol)});
  } catch (const std::bad_alloc&) {
    // The name is dropped, since no exception may unwind through the driver.
  }
}

/// Only its soname, such as libcupti.so.11.8, tells the CUDA version. Other names have a year.
bool is_cupti_for(int driver_major, const std::filesystem::path& file) {
  if (!file.filename().string().starts_with("libcupti.so.")) return false;
  return std::strtol(version_in_name(file).c_str(), nullptr, 10) <= driver_major;
}

void add_cupti_files(int driver_major, const std::filesystem::path& folder,
                     std::vector<std::string>& files) {
  std::set<std::string> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_cupti_for(driver_major, entry->path())) found.insert(entry->path().string());
  }
  files.insert(files.end(), found.rbegin(), found.rend());
}

bool subscribe_with(SharedLibrary library) {
  auto* subscribe = reinterpret_cast<cupti::Subscribe*>(library.find("cuptiSubscribe"));
  auto* enable = reinterpret_cast<cupti::EnableCallback*>(library.find("cuptiEnableCallback"));
  void* subscriber = nullptr;
  if (subscribe == nullptr || enable == nullptr) return false;
  if (subscribe(&subscriber, note_launch, nullptr) != 0) return false;
  // An old CUPTI refuses the calls that it does not know.
  bool enabled = false;
  for (const uint32_t call : cupti::kLaunchCalls)
    enabled |= enable(1, subscriber, cupti::kDriverDomain, call) == 0;
  return enabled;
}

}  // namespace

std::vector<std::string> cupti_candidates(int driver_major) {
  const char* off = std::getenv("FIRSTDIFF_NO_CUPTI");
  if (off != nullptr && *off != '\0' && std::string_view(off) != "0") return {};
  std::vector<std::string> files;
  std::vector<std::filesystem::path> folders;
  for (const MappedFile& file : mapped_files()) {
    if (is_cupti_for(driver_major, file.opened)) files.push_back(file.opened.string());
    if (parse_library_name(file.real)) folders.push_back(file.real.parent_path());
  }
  for (const std::filesystem::path& folder : library_path()) folders.push_back(folder);
  for (const char* toolkit :
       std::array<const char*, 2>{std::getenv("CUDA_HOME"), "/usr/local/cuda"}) {
    if (toolkit == nullptr || *toolkit == '\0') continue;
    for (const char* name : {"lib64", "lib"})
      folders.push_back(std::filesystem::path(toolkit) / name);
  }
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& folder : folders) {
    for (const char* step : kCuptiFolders) {
      const std::filesystem::path place = real_path(folder / step);
      if (seen.insert(place).second) add_cupti_files(driver_major, place, files);
    }
  }
  for (int major = driver_major; major >= 12; --major)
    files.push_back(text("libcupti.so.{}", major));
  return files;
}

bool subscribe_to_launches(const std::vector<std::string>& candidates) {
  for (const std::string& candidate : candidates) {
    try {
      // After a refusal no other copy is tried, since two would compete for the driver's callbacks.
      return subscribe_with(SharedLibrary(candidate));
    } catch (const StackUnavailable&) {
      continue;
    }
  }
  return false;
}

KernelWatch::KernelWatch(std::vector<std::string>& kernels)
    : outer_(std::exchange(watched_kernels, &kernels)) {}

KernelWatch::~KernelWatch() { watched_kernels = outer_; }

}  // namespace firstdiff::cuda
