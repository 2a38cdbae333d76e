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

constexpr const char* kSkipVersionCheck = "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK";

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

/// PyTorch loads its own copy of each preloaded part too, and never calls it. This returns those
/// copies. If a part has two other copies, something else has loaded one, and neither is returned.
std::set<std::string> displaced_files(const Event& event, const StackFiles& named) {
  std::set<fs::path> preloaded;
  std::map<std::string, std::vector<std::string>> others;
  for (const fs::path& file : named.libraries) {
    const auto name = cuda::parse_library_name(file);
    if (!name || name->family == cuda::Family::kNvrtc) continue;
    preloaded.insert(cuda::real_path(file));
    others.try_emplace(name->stem);
  }
  for (const std::string& file : event.files) {
    const auto name = cuda::parse_library_name(file);
    if (name && others.contains(name->stem) && !preloaded.contains(cuda::real_path(file)))
      others[name->stem].push_back(file);
  }
  std::set<std::string> displaced;
  for (const auto& [stem, copies] : others) {
    if (copies.size() == 1) displaced.insert(copies.front());
  }
  return displaced;
}

/// Says all that --stack did, so that nothing of it is taken for the user's mistake.
void add_swap_note(StackDescription& stack, const StackFiles& named, bool has_displaced) {
  std::vector<std::string> swapped;
  for (const LibraryFile& library : stack.libraries) {
    const auto is_of_library = [&](const fs::path& file) {
      const auto name = cuda::parse_library_name(file);
      return name && library.name == cuda::family_name(name->family);
    };
    if (std::ranges::any_of(named.libraries, is_of_library))
      swapped.push_back(text("{} {}", library.name, library.version));
  }
  if (swapped.empty()) return;
  stack.warnings.emplace_back(text(
      "as --stack asked, PyTorch ran on {}; firstdiff turned off its check of cuDNN's version{}",
      join(swapped, " and "), has_displaced ? ", and its own copy was loaded but not used" : ""));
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
          {kSkipVersionCheck, "1"},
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
  // firstdiff has set this variable, so it is no part of the user's environment.
  if (!named.libraries.empty()) stack.environment.erase(kSkipVersionCheck);
  if (stack.backend == "cpu") {
    stack.device = make_cpu_backend()->describe().device;
    return stack;
  }
  require_swap(event, named);
  const std::set<std::string> displaced = displaced_files(event, named);
  add_swap_note(stack, named, !displaced.empty());
  std::vector<cuda::MappedFile> files;
  for (const fs::path file : event.files) {
    if (displaced.contains(file)) continue;
    files.push_back({file, file});
    if (!file.filename().string().starts_with("libcuda.so")) continue;
    stack.driver = cuda::driver_release(file);
    stack.libraries.push_back({"driver", stack.driver, anonymous(file.string())});
  }
  cuda::describe_mapped(files, stack);
  return stack;
}

}  // namespace firstdiff::pytorch
