#include "kernels/cuda/libraries/libraries.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/anonymous.h"
#include "base/profile.h"
#include "base/variables.h"
#include "kernels/core/backend.h"

namespace firstdiff::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::array kCudnnNames{"libcudnn.so.9", "libcudnn.so.8", "libcudnn.so.7"};
constexpr std::array kCublasNames{"libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                                  "libcublas.so.10", "libcublas.so.10.0"};

/// A program is linked to one major version, but firstdiff takes any. So it follows what the user
/// set up: a preloaded library, then the first on LD_LIBRARY_PATH, then the system's newest.
SharedLibrary open_from_environment(const std::string& stem, std::span<const char* const> names) {
  for (const MappedFile& file : mapped_files()) {
    const auto name = parse_library_name(file.opened);
    if (name && name->stem == stem) return SharedLibrary(file.opened.string());
  }
  for (const fs::path& folder : library_path()) {
    for (const char* name : names) {
      std::error_code ignored;
      if (fs::exists(folder / name, ignored)) return SharedLibrary(name);
    }
  }
  std::string reason;
  for (const char* name : names) {
    try {
      return SharedLibrary(name);
    } catch (const StackUnavailable& error) {
      if (reason.empty()) reason = error.what();
    }
  }
  throw StackUnavailable(reason);
}

/// Whether the file is rarely needed, and its family loads it when it is. These files are large,
/// and the stack finder's links make a late load find the right one.
bool loads_on_demand(const LibraryName& name) {
  return name.family == Family::kNvrtc || name.stem.starts_with("libcudnn_adv") ||
         name.stem.ends_with("_train");
}

struct MappedLibrary {
  LibraryName name;
  fs::path file;
};

std::vector<MappedLibrary> libraries_among(const std::vector<MappedFile>& files) {
  std::vector<MappedLibrary> libraries;
  for (const MappedFile& file : files) {
    auto name = parse_library_name(file.opened);
    if (!name) name = parse_library_name(file.real);
    if (name) libraries.push_back({*name, file.real});
  }
  std::ranges::stable_sort(libraries,
                           [](const auto& a, const auto& b) { return a.name.stem < b.name.stem; });
  return libraries;
}

std::string shown(const fs::path& file) { return anonymous(file.string()); }

/// Wheels name their files by the major version alone, which tells nothing.
std::string full_version_in_name(const fs::path& file) {
  const std::string version = version_in_name(file);
  return version.find('.') != std::string::npos ? version : "";
}

void warn_of_mixtures(const std::vector<MappedLibrary>& mapped, StackDescription& stack) {
  for (size_t i = 1; i < mapped.size(); ++i) {
    if (mapped[i].name.stem != mapped[i - 1].name.stem) continue;
    stack.warnings.emplace_back(NoteKind::kMixedLibraries,
                                text("two copies of {} are loaded: {} and {}", mapped[i].name.stem,
                                     shown(mapped[i - 1].file), shown(mapped[i].file)));
  }
  for (const Family family : {Family::kCudnn, Family::kCublas, Family::kNvrtc}) {
    std::set<std::string> origins;
    for (const auto& [name, file] : mapped) {
      if (name.family != family) continue;
      const std::string version = family != Family::kNvrtc ? full_version_in_name(file) : "";
      origins.insert(shown(file.parent_path()) + (version.empty() ? "" : " (" + version + ")"));
    }
    if (origins.size() < 2) continue;
    stack.warnings.emplace_back(
        NoteKind::kMixedLibraries,
        text("{} is a mixture of files from {}", family_name(family),
             join(std::vector<std::string>(origins.begin(), origins.end()), " and ")));
  }
}

void load_named(const StackFiles& stack) {
  for (const fs::path& file : stack.libraries) {
    const auto name = parse_library_name(file);
    if (name && loads_on_demand(*name)) continue;
    try {
      const SharedLibrary loaded(file.string());
    } catch (const StackUnavailable&) {
      // Some of cuDNN's engines need the driver or are optional. cuDNN says so if it misses one.
      if (!name || !name->stem.starts_with("libcudnn_engines")) throw;
    }
  }
}

}  // namespace

Libraries::Libraries(const StackFiles& stack) {
  const Timed timed("loading cuDNN and cuBLAS");
  name_files(stack);
  if (const std::string problem = missing_cudnn8_part({"libcudnn_ops_infer"}); !problem.empty()) {
    throw StackUnavailable(problem);
  }
  load_named(stack);
  for (const Family family : {Family::kCublas, Family::kCudnn}) {
    try {
      family == Family::kCublas ? load_cublas() : load_cudnn();
    } catch (const StackUnavailable& error) {
      if (is_named(family)) throw;
      absent_[family] = anonymous(error.what());
    }
  }
  refuse_foreign_parts();
}

void Libraries::name_files(const StackFiles& stack) {
  for (const fs::path& file : stack.libraries) {
    const auto name = parse_library_name(file);
    if (!name) continue;
    named_[name->family].insert(real_path(file));
    named_by_stem_[name->stem] = file;
  }
}

void Libraries::load_cublas() {
  const auto named = named_by_stem_.find("libcublas");
  auto cublas = std::make_unique<CublasApi>(named != named_by_stem_.end()
                                                ? SharedLibrary(named->second.string())
                                                : open_from_environment("libcublas", kCublasNames));
  refuse_foreign_calls(*cublas, Family::kCublas);
  if (cublas->version().major >= 11) {
    // For this name the linker returns the copy that cuBLAS itself is bound to.
    cublas_lt_ = std::make_unique<CublasLtApi>(
        SharedLibrary(text("libcublasLt.so.{}", cublas->version().major)));
    refuse_foreign_calls(*cublas_lt_, Family::kCublas);
  }
  cublas_ = std::move(cublas);
}

// cuDNN 8 aborts when it misses a part, which would pass for a crash of the layer.
std::string Libraries::missing_cudnn8_part(std::initializer_list<const char*> stems) const {
  const auto front = named_by_stem_.find("libcudnn");
  if (front == named_by_stem_.end()) return "";
  const auto name = parse_library_name(front->second);
  if (!name || name->version.empty() || name->version.front() != 8) return "";
  for (const char* stem : stems) {
    if (named_by_stem_.contains(stem)) continue;
    return text("the stack lacks {}.so.8, which {} needs; name its folder with --stack too", stem,
                shown(front->second));
  }
  return "";
}

void Libraries::require_convolution_parts(bool filter_gradient) const {
  const std::string problem =
      filter_gradient
          ? missing_cudnn8_part({"libcudnn_cnn_infer", "libcudnn_ops_train", "libcudnn_cnn_train"})
          : missing_cudnn8_part({"libcudnn_cnn_infer"});
  if (!problem.empty()) throw Unsupported(problem);
}

void Libraries::load_cudnn() {
  const auto named = named_by_stem_.find("libcudnn");
  cudnn_ = std::make_unique<CudnnApi>(named != named_by_stem_.end()
                                          ? SharedLibrary(named->second.string())
                                          : open_from_environment("libcudnn", kCudnnNames));
  refuse_foreign_calls(*cudnn_, Family::kCudnn);
}

const CudnnApi& Libraries::cudnn() const {
  if (!cudnn_) {
    fail<Unsupported>("this stack has no cuDNN ({}); name a folder that has it with --stack",
                      absent_.at(Family::kCudnn));
  }
  return *cudnn_;
}

const CublasApi& Libraries::cublas() const {
  if (!cublas_) {
    fail<Unsupported>("this stack has no cuBLAS ({}); name a folder that has it with --stack",
                      absent_.at(Family::kCublas));
  }
  return *cublas_;
}

void Libraries::refuse_foreign_calls(const Api& api, Family family) const {
  if (!is_named(family)) return;
  for (const auto& [file, symbol] : api.library().suppliers()) {
    if (named_.at(family).contains(real_path(file))) continue;
    fail<MixedLibraries>("{} would be served by {}, which is not in the named stack", symbol,
                         real_path(file).string());
  }
}

void Libraries::refuse_foreign_parts() {
  if (named_.empty()) return;
  const uint64_t loads = load_count();
  if (loads == checked_loads_) return;
  for (const auto& [name, file] : libraries_among(mapped_files())) {
    // A second main library is harmless: refuse_foreign_calls() has checked who serves our calls.
    if (name.is_front() || !is_named(name.family) || named_.at(name.family).contains(file))
      continue;
    fail<MixedLibraries>(
        "{} was loaded, which is not in the named stack, so {} would be a mixture; {}",
        file.string(), family_name(name.family),
        named_by_stem_.contains(name.stem)
            ? "check LD_PRELOAD, and that the stack's libraries are for one CUDA version"
            : text("the stack lacks {}", name.stem));
  }
  checked_loads_ = loads;
}

void Libraries::describe_origin(Family family, const Api* api, StackDescription& stack) const {
  if (api == nullptr) {
    stack.warnings.push_back(text("there is no {}: {}", family_name(family), absent_.at(family)));
  } else if (!named_.empty() && !is_named(family)) {
    stack.warnings.push_back(text("the named stack has no {}, so it comes from the environment: {}",
                                  family_name(family), shown(api->library().file())));
  }
}

void Libraries::describe(StackDescription& stack) const {
  const auto list = [&](const char* name, const auto& api) {
    if (!api) return;
    stack.libraries.push_back({name, api->version().dotted(), shown(api->library().file())});
  };
  list("cuDNN", cudnn_);
  list("cuBLAS", cublas_);
  list("cuBLASLt", cublas_lt_);
  if (cudnn_ && cudnn_->cuda_version() != 0) {
    stack.properties["cudnn_cuda_version"] = cuda_version_text(cudnn_->cuda_version());
  }
  describe_origin(Family::kCudnn, cudnn_.get(), stack);
  describe_origin(Family::kCublas, cublas_.get(), stack);
  describe_mapped(mapped_files(), stack);
  stack.environment = cuda_variables(environ);
}

void describe_mapped(const std::vector<MappedFile>& files, StackDescription& stack) {
  const std::vector<MappedLibrary> mapped = libraries_among(files);
  for (const MappedLibrary& library : mapped) {
    const std::string path = shown(library.file);
    const auto is_it = [&](const LibraryFile& listed) { return listed.path == path; };
    if (std::ranges::none_of(stack.libraries, is_it))
      stack.libraries.push_back({library.name.stem, full_version_in_name(library.file), path});
  }
  warn_of_mixtures(mapped, stack);
}

std::map<std::string, std::string> cuda_variables(const char* const* variables) {
  constexpr std::array kPrefixes{"CUDA_", "CUBLAS", "CUDNN_", "NVIDIA_", "NVRTC"};
  std::map<std::string, std::string> chosen;
  for (; *variables != nullptr; ++variables) {
    const std::string_view variable = *variables;
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos ||
        std::ranges::none_of(kPrefixes,
                             [&](const char* prefix) { return variable.starts_with(prefix); })) {
      continue;
    }
    chosen.emplace(variable.substr(0, equals), variable.substr(equals + 1));
  }
  return shareable_variables(std::move(chosen));
}

}  // namespace firstdiff::cuda
