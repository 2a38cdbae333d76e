#include "capture/pytorch/torch_stack.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/anonymous.h"
#include "base/text.h"
#include "base/variables.h"
#include "capture/stacks/cache.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/driver/driver_api.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff::pytorch {
namespace {

namespace fs = std::filesystem;

/// Any named file of the family will do, since a preloaded part may come before the main library.
void require_supplier(const StackDescription& stack, const StackFiles& named,
                      const std::string& family) {
  const auto found = std::ranges::find(stack.libraries, family, &LibraryFile::name);
  if (found == stack.libraries.end())
    fail<StackUnavailable>("--stack has a {}, but this PyTorch calls none", family);
  const auto supplies = [&](const fs::path& file) {
    return cuda::real_path(file) == cuda::real_path(found->path);
  };
  if (std::ranges::none_of(named.libraries, supplies)) {
    fail<MixedLibraries>("PyTorch's calls go to {}, which is not in the named stack", found->path);
  }
  const auto reported = stack.properties.find("pytorch_cudnn_version");
  if (family == "cuDNN" && reported != stack.properties.end() &&
      reported->second != found->version) {
    fail<StackUnavailable>(
        "--stack names cuDNN {}, but PyTorch runs {}; it may have its own linked in",
        found->version, reported->second);
  }
}

/// A second copy of a named part is harmless, since the preloaded one is found first.
void require_swap(const Event& event, const StackFiles& named) {
  std::set<std::string> stems;
  std::set<cuda::Family> families;
  for (const fs::path& file : named.libraries) {
    const auto name = cuda::parse_library_name(file);
    if (!name || name->family == cuda::Family::kNvrtc) continue;
    stems.insert(name->stem);
    families.insert(name->family);
    if (name->is_front())
      require_supplier(event.stack.value(), named, cuda::family_name(name->family));
  }
  for (const std::string& file : event.files) {
    const auto name = cuda::parse_library_name(file);
    if (name && families.contains(name->family) && !stems.contains(name->stem)) {
      fail<MixedLibraries>(
          "PyTorch loaded {}, which the named stack lacks, so {} would be a mixture", file,
          cuda::family_name(name->family));
    }
  }
}

}  // namespace

std::map<std::string, std::string> swapping_variables(const StackFiles& stack) {
  if (stack.libraries.empty()) return {};
  std::vector<std::string> all;
  std::vector<std::string> preloaded;
  for (const fs::path& file : stack.libraries) {
    all.push_back(file.string());
    const auto name = cuda::parse_library_name(file);
    if (!name || name->family == cuda::Family::kNvrtc) continue;
    // LD_PRELOAD cannot hold these characters. A bare name is found through the stack's links.
    const bool plain = file.string().find_first_of(" :") == std::string::npos;
    preloaded.push_back((plain ? file : file.filename()).string());
  }
  if (const char* earlier = std::getenv("LD_PRELOAD")) preloaded.emplace_back(earlier);
  return {{"LD_PRELOAD", join(preloaded, ":")},
          {"PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK", "1"},
          {kStackFilesVariable, join(all, "\n")}};
}

StackFiles swapped_files() {
  const std::vector<std::string> lines =
      parts_between(environment_variable(kStackFilesVariable), '\n');
  return {{lines.begin(), lines.end()}};
}

StackDescription described_stack(const Event& event, const StackFiles& named) {
  StackDescription stack = event.stack.value();
  for (LibraryFile& library : stack.libraries) library.path = anonymous(library.path);
  stack.environment = shareable_variables(std::move(stack.environment));
  if (stack.backend == "cpu") {
    stack.device = make_cpu_backend()->describe().device;
    return stack;
  }
  require_swap(event, named);
  std::vector<cuda::MappedFile> files;
  for (const fs::path file : event.files) {
    files.push_back({file, file});
    if (!file.filename().string().starts_with("libcuda.so")) continue;
    stack.driver = cuda::driver_release(file);
    stack.libraries.push_back({"driver", stack.driver, anonymous(file.string())});
  }
  cuda::describe_mapped(files, stack);
  return stack;
}

}  // namespace firstdiff::pytorch
