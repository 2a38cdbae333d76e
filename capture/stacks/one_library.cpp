#include "capture/stacks/one_library.h"

#include <cstdlib>

#include "base/descriptor.h"
#include "capture/stacks/stack_finder.h"
#include "kernels/cuda/driver/library_name.h"

namespace firstdiff {

OneLibrary::OneLibrary(const std::vector<std::filesystem::path>& folders, const std::string& name) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files = PreparedStack(folders).files().libraries;
  std::erase_if(files, [&](const fs::path& file) {
    return cuda::family_name(cuda::parse_library_name(file).value().family) != name;
  });
  if (files.empty()) fail<StackUnavailable>("its {} is in no folder of its own", name);
  std::string folder = fs::temp_directory_path() / "firstdiff-swap-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    fail("cannot create {}: {}; set TMPDIR", folder, system_error_text(errno));
  folder_ = folder;
  for (const fs::path& file : files) fs::create_symlink(file, folder_ / file.filename());
}

OneLibrary::~OneLibrary() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace firstdiff
