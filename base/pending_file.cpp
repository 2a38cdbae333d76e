#include "base/pending_file.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "base/error.h"

namespace firstdiff {
namespace {

constexpr mode_t kUsualFileMode = 0666;  // Less the umask.

std::filesystem::path hidden_sibling(const std::filesystem::path& target) {
  std::random_device entropy;
  const std::string name = text(".firstdiff-{:08x}{:08x}.partial", entropy(), entropy());
  return std::filesystem::absolute(target).parent_path() / name;
}

// Returns 0 or an errno. File systems differ in which of the two atomic ways they offer.
int rename_without_replacing(const char* from, const char* to) {
  constexpr unsigned kNoReplace = 1;  // RENAME_NOREPLACE; glibc has it only since 2.28.
  if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, kNoReplace) == 0) return 0;
  if (errno == EEXIST) return EEXIST;
  if (link(from, to) == 0) {
    unlink(from);
    return 0;
  }
  if (errno == EEXIST || access(to, F_OK) == 0) return EEXIST;
  return std::rename(from, to) == 0 ? 0 : errno;
}

}  // namespace

PendingFile::PendingFile(std::filesystem::path target, bool replace)
    : target_(std::move(target)), replace_(replace) {
  check_target();
  hidden_ = hidden_sibling(target_);
  if (create_nameless()) return;
  file_ =
      OwnedDescriptor(open(hidden_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, kUsualFileMode));
  if (!file_.is_open()) fail_to_write(errno);
  temporary_ = hidden_;
}

PendingFile::~PendingFile() {
  file_.close();  // NFS would keep an open file under another name.
  if (!published_) unlink(hidden_.c_str());
}

int64_t PendingFile::size() const { return lseek(file_.get(), 0, SEEK_END); }

void PendingFile::publish() {
  if (temporary_ != hidden_ &&
      linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, hidden_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_to_write(errno);
  }
  if (replace_) {
    if (std::rename(hidden_.c_str(), target_.c_str()) != 0) fail_to_write(errno);
  } else if (const int code = rename_without_replacing(hidden_.c_str(), target_.c_str())) {
    fail_to_write(code);
  }
  published_ = true;
}

std::filesystem::path PendingFile::rescue() {
  const std::filesystem::path folder = hidden_.parent_path();
  std::filesystem::path other = folder / text("{}-{:08x}{}", target_.stem().string(),
                                              std::random_device()(), target_.extension().string());
  if (save_as(other)) return other;
  std::error_code ignored;
  std::filesystem::path above = folder;
  while (!is_directory(above, ignored) && above.has_relative_path()) above = above.parent_path();
  for (const auto& place : {above, std::filesystem::temp_directory_path(ignored)}) {
    std::string fresh = place / "firstdiff-XXXXXX";
    if (mkdtemp(fresh.data()) == nullptr) continue;
    other = fresh / target_.filename();
    if (save_as(other)) return other;
    rmdir(fresh.c_str());
  }
  fail("cannot write '{}', nor save it beside that or in the temporary folder", target_.string());
}

bool PendingFile::save_as(const std::filesystem::path& other) const {
  if (linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, other.c_str(), AT_SYMLINK_FOLLOW) == 0)
    return true;
  OwnedDescriptor copy(
      open(other.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kUsualFileMode));
  if (!copy.is_open()) return false;
  ssize_t count = 1;
  for (off_t done = 0; count > 0;) count = sendfile(copy.get(), file_.get(), &done, 1 << 30);
  if (count == 0 && copy.close()) return true;
  unlink(other.c_str());
  return false;
}

// Everything that publish() would trip over is found now, before the work is done.
void PendingFile::check_target() {
  if (target_.empty()) fail("the name of the output file is empty");
  struct stat status {};
  if (lstat(target_.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_to_write(errno);
    return;
  }
  const bool is_link = S_ISLNK(status.st_mode);
  const bool leads_somewhere = stat(target_.c_str(), &status) == 0;
  if (leads_somewhere && !S_ISREG(status.st_mode)) {
    fail("cannot write '{}': it is {}", target_.string(),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (!replace_) fail_to_write(EEXIST);
  if (is_link && leads_somewhere) {  // Replace the file, as a shell would, and keep the link.
    std::error_code error;
    std::filesystem::path real = std::filesystem::canonical(target_, error);
    if (error) fail_to_write(error.value());
    target_ = std::move(real);
  }
}

bool PendingFile::create_nameless() {
  OwnedDescriptor file(
      open(hidden_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, kUsualFileMode));
  if (!file.is_open()) return false;
  std::error_code error;
  const std::filesystem::path process = std::filesystem::read_symlink("/proc/self", error);
  const std::string entry = text("/proc/{}/fd/{}", process.string(), file.get());
  if (error || !OwnedDescriptor(open(entry.c_str(), O_RDWR | O_CLOEXEC)).is_open()) return false;
  temporary_ = entry;
  file_ = std::move(file);
  return true;
}

void PendingFile::fail_to_write(int code) const {
  if (code == EEXIST) fail("'{}' already exists; use --force to replace it", target_.string());
  fail("cannot write '{}': {}", target_.string(),
       code == ENOENT ? "its folder does not exist" : system_error_text(code));
}

}  // namespace firstdiff
