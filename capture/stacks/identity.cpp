#include "capture/stacks/identity.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "capture/stacks/cache.h"
#include "capture/stacks/stack_finder.h"
#include "capture/stacks/stack_folder.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff {
namespace {

std::string contents_of(const std::filesystem::path& file) {
  std::string contents;
  std::ifstream stream(file);
  std::getline(stream, contents, '\0');
  return contents;
}

}  // namespace

std::string file_identity(const std::filesystem::path& file) {
  struct stat facts {};
  stat(file.c_str(), &facts);
  return text(" {} {} {} {}", cuda::real_path(file).string(), facts.st_size, facts.st_mtim.tv_sec,
              facts.st_mtim.tv_nsec);
}

std::string stack_identity(const StackPlace& place, const StackDescription& loaded) {
  std::string identity;
  const PreparedStack stack(place.folders);
  for (const std::filesystem::path& file : stack.files().libraries) identity += file_identity(file);
  for (const LibraryFile& library : loaded.libraries) {
    identity += text(" {} {}", library.name, library.version);
    const auto folder = loaded.properties.find(folder_property(library.name));
    if (folder == loaded.properties.end()) continue;
    for (const std::filesystem::path& file : entries_of(folder->second)) {
      std::error_code ignored;
      if (is_regular_file(file, ignored)) identity += file_identity(file);
    }
  }
  return " " + cache_key(identity);
}

std::string machine_identity() {
  utsname machine{};
  uname(&machine);
  std::string identity = machine.nodename + contents_of("/proc/driver/nvidia/version");
  for (const std::filesystem::path& gpu : entries_of("/proc/driver/nvidia/gpus"))
    identity += contents_of(gpu / "information");
  for (const auto& [name, value] : cuda::cuda_variables(environ))
    identity += text(" {}={}", name, value);
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"})
    identity += " " + environment_variable(name);
  return identity;
}

}  // namespace firstdiff
