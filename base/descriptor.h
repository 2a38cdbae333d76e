// Ownership of a POSIX file descriptor.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

namespace firstdiff {

class OwnedDescriptor {
 public:
  OwnedDescriptor() = default;
  explicit OwnedDescriptor(int descriptor) : descriptor_(descriptor) {}
  OwnedDescriptor(OwnedDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  OwnedDescriptor& operator=(OwnedDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~OwnedDescriptor() { close(); }

  [[nodiscard]] int get() const { return descriptor_; }
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }

  /// False, with errno set, if the file system reports a delayed failure, as NFS does.
  bool close() { return !is_open() || ::close(std::exchange(descriptor_, -1)) == 0; }

 private:
  int descriptor_ = -1;
};

/// Creates a temporary file and removes its name, so that nothing is left behind however the
/// process ends. If that fails, the result is not open and errno says why.
inline OwnedDescriptor nameless_file_in(const std::string& folder) {
  std::string name = folder + "/.firstdiff-XXXXXX";
  OwnedDescriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (file.is_open()) unlink(name.c_str());
  return file;
}

/// Creates a file that lies in no folder. If that fails, the result is not open. It makes the
/// system call itself, because glibc 2.17 has no memfd_create().
inline OwnedDescriptor file_in_memory(const char* label) {
  constexpr unsigned kCloseOnExec = 1;
  return OwnedDescriptor(static_cast<int>(syscall(SYS_memfd_create, label, kCloseOnExec)));
}

/// "No space left on device", for ENOSPC.
inline std::string system_error_text(int code) { return std::generic_category().message(code); }

}  // namespace firstdiff
