#include "capture/stacks/stack_finder.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>

#include "capture/stacks/stack_folder.h"
#include "kernels/cuda/driver/shared_library.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

std::set<cuda::Family> families_of(const FoundLibraries& libraries) {
  std::set<cuda::Family> families;
  for (const auto& [stem, library] : libraries) families.insert(library.name.family);
  return families;
}

/// A whole release replaces every file of its family, since releases differ in their parts. A
/// single file, such as a wrapper around the main library, replaces only the file of its name.
void overlay(FoundLibraries& below, FoundLibraries above) {
  for (const auto& entry : above) {
    const FoundLibrary& front = entry.second;
    if (!front.name.is_front()) continue;
    const auto in_family = [&](const auto& other) {
      return other.second.name.family == front.name.family;
    };
    const bool is_whole = std::ranges::count_if(above, in_family) > 1;
    std::erase_if(below, [&](const auto& other) {
      return in_family(other) && (is_whole || other.second.major() != front.major());
    });
  }
  above.merge(below);
  below = std::move(above);
}

void require_fronts(const FoundLibraries& libraries) {
  for (const auto& [stem, library] : libraries) {
    const cuda::Family family = library.name.family;
    if (front_of(libraries, family) == nullptr) {
      fail("the stack has {} but not the main library of {}; name its folder with --stack too",
           library.file.string(), cuda::family_name(family));
    }
  }
}

/// The families that the stack lacks and LD_LIBRARY_PATH has, which replacing it would lose.
FoundLibraries inherited_libraries(const FoundLibraries& named) {
  FoundLibraries inherited;
  std::set<cuda::Family> known = families_of(named);
  for (const fs::path& folder : cuda::library_path()) {
    FoundLibraries here = libraries_in(cuda::real_path(folder));
    std::erase_if(here,
                  [&](const auto& entry) { return known.contains(entry.second.name.family); });
    known.merge(families_of(here));
    inherited.merge(here);
  }
  return inherited;
}

/// Empty if the driver is in the linker's cache, or nowhere.
fs::path driver_folder() {
  for (const fs::path& folder : cuda::library_path()) {
    std::error_code ignored;
    const fs::path driver = folder / "libcuda.so.1";
    if (fs::exists(driver, ignored) && !is_stubs_folder(folder) &&
        !is_stubs_folder(cuda::real_path(driver).parent_path())) {
      return cuda::real_path(folder);
    }
  }
  return {};
}

/// Where this process looks for libraries, apart from the linker's cache. It ends with the system's
/// folders, which a worker searches too.
std::vector<fs::path> linker_folders() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> storage(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, storage.data()) != 0) return {};
  std::vector<fs::path> folders;
  const Dl_serpath* entries = &storage.data()->dls_serpath[0];
  for (unsigned i = 0; i < sizes.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
  return folders;
}

/// Every name under which a library may be asked for, with its file. cuDNN 9 asks for its parts by
/// their full version first, so a foreign file of that name would win over a wheel's shorter one
/// wherever it lies. Each such name in the `searched` folders therefore gets a link too.
std::map<std::string, fs::path> link_names(const FoundLibraries& libraries,
                                           const std::vector<fs::path>& searched) {
  std::map<std::string, fs::path> links;
  for (const auto& [stem, library] : libraries) {
    std::string name = stem + ".so";
    links[name] = links[library.file.filename()] = library.file;
    for (const int number : library.name.version) {
      name += text(".{}", number);
      links[name] = library.file;
    }
  }
  for (const fs::path& folder : searched) {
    for (const fs::path& file : entries_of(folder)) {
      const auto name = cuda::parse_library_name(file);
      if (!name || name->family != cuda::Family::kCudnn || name->version.empty()) continue;
      const auto ours = libraries.find(name->stem);
      if (ours != libraries.end() && ours->second.major() == name->version.front()) {
        links.emplace(file.filename(), ours->second.file);
      }
    }
  }
  return links;
}

fs::path make_link_folder(const std::map<std::string, fs::path>& links) {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  std::string folder = (error ? "/tmp" : cuda::real_path(parent)) / "firstdiff-stack-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    fail("cannot create {} for links to the stack: {}; set TMPDIR", folder, std::strerror(errno));
  }
  for (const auto& [name, file] : links) {
    fs::create_symlink(file, fs::path(folder) / name, error);
    if (!error) continue;
    const std::string reason = error.message();
    fs::remove_all(folder, error);
    fail("cannot create links to the stack in {}: {}; set TMPDIR", folder, reason);
  }
  return folder;
}

void append_once(std::vector<fs::path>& folders, const fs::path& folder) {
  // LD_LIBRARY_PATH cannot hold these characters. The links still lead to the libraries.
  if (folder.empty() || folder.string().find_first_of(":;") != std::string::npos) return;
  if (std::ranges::find(folders, folder) == folders.end()) folders.push_back(folder);
}

}  // namespace

PreparedStack::PreparedStack(const std::vector<fs::path>& folders) {
  if (folders.empty()) return;
  FoundLibraries libraries;
  for (const fs::path& folder : folders) overlay(libraries, libraries_of_stack(folder));
  require_fronts(libraries);

  std::multimap<int, fs::path> in_load_order;
  for (const auto& [stem, library] : libraries) {
    in_load_order.emplace(library.name.load_rank(), library.file);
  }
  // The libraries' own folders supply whatever else they need, such as a conda libz.
  std::vector<fs::path> path;
  for (const auto& [rank, file] : in_load_order) {
    files_.libraries.push_back(file);
    append_once(path, file.parent_path());
  }
  append_once(path, driver_folder());

  std::vector<fs::path> searched = linker_folders();
  searched.insert(searched.end(), path.begin(), path.end());
  libraries.merge(inherited_libraries(libraries));
  links_ = make_link_folder(link_names(libraries, searched));

  std::string& variable = environment_["LD_LIBRARY_PATH"] = links_.string();
  for (const fs::path& folder : path) variable += ":" + folder.string();
}

PreparedStack::~PreparedStack() {
  std::error_code ignored;
  if (!links_.empty()) fs::remove_all(links_, ignored);
}

}  // namespace firstdiff
