// Calling a library that is loaded at run time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace firstdiff::cuda {

/// A library is never unloaded, since NVIDIA's leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// `name` is a path, or a name for the dynamic linker to find. Throws StackUnavailable.
  explicit SharedLibrary(const std::string& name);

  /// The library's path, with links resolved.
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  /// Null if the symbol is absent.
  void* find(const char* symbol);

  /// Each file that find() took a symbol from, with the first such symbol.
  [[nodiscard]] const std::map<std::filesystem::path, std::string>& suppliers() const {
    return suppliers_;
  }

 private:
  void* handle_;
  std::filesystem::path file_;
  std::map<std::filesystem::path, std::string> suppliers_;
};

struct MappedFile {
  std::filesystem::path opened;  ///< The name that the dynamic linker used.
  std::filesystem::path real;
};
std::vector<MappedFile> mapped_files();

/// A number that rises whenever a library is loaded. It is cheap to read.
uint64_t load_count();

/// Resolves links, and returns a path that does not resolve as it is.
std::filesystem::path real_path(const std::filesystem::path& path);

/// A library failed to allocate for itself, and does not say how much it wanted.
class LibraryOutOfMemory : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

enum class Failure { kOutOfMemory, kUnsupported, kBrokenStack, kFault };

/// Throws OutOfMemory, Unsupported, StackUnavailable or DeviceFault. `library` is its name and
/// version, and `status` is in its own words.
[[noreturn]] void fail_call(Failure failure, const std::string& library, const char* call,
                            const std::string& status);

/// The functions of one vendor library, and the one place where their statuses are checked.
class Api {
 public:
  explicit Api(SharedLibrary library) : library_(std::move(library)) {}
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  virtual ~Api() = default;

  /// Throws unless `status` is 0.
  virtual void check(int status, const char* call) const = 0;

  /// Throws Unsupported.
  [[noreturn]] void lacks(const char* call) const;

  [[nodiscard]] const SharedLibrary& library() const { return library_; }

  /// The name of each Entry: the functions that every version is expected to have.
  [[nodiscard]] const std::vector<const char*>& entries() const { return entries_; }

  template <class Signature>
  Signature* find(const char* symbol) {
    return reinterpret_cast<Signature*>(library_.find(symbol));
  }

  template <class Signature>
  Signature* find_entry(const char* symbol) {
    entries_.push_back(symbol);
    return find<Signature>(symbol);
  }

 private:
  SharedLibrary library_;
  std::vector<const char*> entries_;
};

/// A function that returns a status. One that the library lacks fails only when it is called.
template <class... Args>
class Entry {
 public:
  Entry(Api* api, const char* name)
      : api_(api), name_(name), function_(api->find_entry<int(Args...)>(name)) {}

  void operator()(Args... arguments) const { api_->check(status(arguments...), name_); }

  /// Returns the status unchecked, for a caller that expects some failures.
  [[nodiscard]] int status(Args... arguments) const {
    if (function_ == nullptr) api_->lacks(name_);
    return function_(arguments...);
  }

  /// Ignores the status, for destructors, which can do nothing about a failure.
  void quietly(Args... arguments) const noexcept {
    if (function_ != nullptr) function_(arguments...);
  }

  [[nodiscard]] bool exists() const { return function_ != nullptr; }
  [[nodiscard]] const char* name() const { return name_; }

 private:
  const Api* api_;
  const char* name_;
  int (*function_)(Args...);
};

/// Owns a handle or a descriptor. It must not outlive the Api that made it.
struct Release {
  const Entry<void*>* destroy = nullptr;
  void operator()(void* handle) const noexcept { destroy->quietly(handle); }
};
using Handle = std::unique_ptr<void, Release>;

template <class Create, class... Args>
Handle make_handle(const Create& create, const Entry<void*>& destroy, Args... arguments) {
  void* handle = nullptr;
  create(&handle, arguments...);
  return {handle, Release{&destroy}};
}

struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  [[nodiscard]] bool is_at_least(int wanted_major, int wanted_minor) const {
    return major > wanted_major || (major == wanted_major && minor >= wanted_minor);
  }
  [[nodiscard]] std::string dotted() const;
};

/// Asks a cudnnGetProperty or one of its kind, which need neither a handle nor a GPU.
Version query_version(const Entry<int, int*>& get_property);

/// "13.0" for 13000, the form in which libraries give the version of CUDA.
std::string cuda_version_text(int64_t version);

}  // namespace firstdiff::cuda
