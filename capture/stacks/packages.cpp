#include "capture/stacks/packages.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "base/error.h"
#include "base/process.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/discovery.h"
#include "capture/stacks/python_start.h"

namespace firstdiff {
namespace {

namespace fs = std::filesystem;

/// An environment cannot be moved, so it is made in place, and this file is written last.
constexpr const char* kFetchedFile = "firstdiff-fetched";

bool consists_of(std::string_view word, std::string_view punctuation) {
  const auto is_plain = [](char letter) { return std::isalnum(static_cast<uint8_t>(letter)) != 0; };
  return !word.empty() && is_plain(word[0]) && std::ranges::all_of(word, [&](char letter) {
    return is_plain(letter) || punctuation.find(letter) != std::string_view::npos;
  });
}

std::string component_of(const std::string& package) {
  if (package == "torch" || package == "pytorch" || package == "pytorch-gpu") return "PyTorch";
  if (package == "cudatoolkit" || package == "cuda-version") return "CUDA";
  if (package.find("cudnn") != std::string::npos) return "cuDNN";
  return package.find("cublas") != std::string::npos ? "cuBLAS" : "";
}

std::string conda_program() {
  if (std::string named = environment_variable("MAMBA_EXE"); is_program(named)) return named;
  for (const char* name : {"micromamba", "mamba", "conda"}) {
    if (is_program(name)) return name;
  }
  return "micromamba";
}

/// Runs `python -m MODULE ...` without importing from the current folder. It overrides the pip
/// settings that would change what is installed or where, but keeps indexes and proxies.
PythonStart module_start(const std::vector<std::string>& words) {
  PythonStart start = python_start(
      words[0],
      "import runpy; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)");
  start.words.insert(start.words.end(), words.begin() + 2, words.end());
  // pip treats an empty variable as unset. Any other value overrides its configuration files.
  for (const char* name : {"PIP_USER", "PIP_REQUIRE_VIRTUALENV", "PIP_REQUIRE_VENV", "PIP_DRY_RUN",
                           "PIP_NO_DEPS", "PIP_NO_DEPENDENCIES"})
    start.environment[name] = "0";
  for (const char* name :
       {"PIP_PYTHON", "PIP_CONSTRAINT", "PIP_REQUIREMENT", "PIP_EDITABLE", "PIP_NO_BINARY"})
    start.environment[name] = "";
  return start;
}

void run_installer(const std::vector<std::string>& words, const std::function<void()>& tick) {
  if (!is_program(words[0]))
    fail<StackUnavailable>("it is fetched by {}, which is not installed", words[0]);
  const PythonStart start = words[1] == "-m" ? module_start(words) : PythonStart{words};
  WorkerProcess installer(words[0], start.words, start.environment);
  while (!installer.channel().wait(100)) tick();
  const int status = installer.wait();
  tick();
  if (status != 0)
    fail<StackUnavailable>("it could not be fetched: {} {}", words[0], end_text(status));
}

}  // namespace

std::optional<PackageStack> PackageStack::parse(const std::string& typed,
                                                const std::string& python) {
  PackageStack stack;
  std::string words = typed;
  std::ranges::replace(words, ',', ' ');
  std::istringstream stream(words);
  std::set<bool> for_conda;
  for (std::string spec; stream >> spec;) {
    const size_t sign = spec.find('=');
    const size_t version = spec.find_first_not_of('=', sign);
    if (version == std::string::npos || version > sign + 2 ||
        !consists_of(spec.substr(0, sign), "-_.") || !consists_of(spec.substr(version), ".*+_="))
      return std::nullopt;
    for_conda.insert(version == sign + 1);
    stack.versions_[component_of(spec.substr(0, sign))] = spec.substr(version);
    stack.specs_.push_back(spec);
  }
  if (for_conda.empty()) return std::nullopt;
  if (for_conda.size() > 1)
    fail("the stack '{}' has specs for both pip (NAME==VERSION) and conda (NAME=VERSION)", typed);
  stack.versions_.erase("");
  stack.conda_ = *for_conda.begin();
  stack.python_ = python.empty() ? "python3" : python;
  std::string name = stack.specs_[0].substr(0, 60);
  std::erase_if(name, [](char letter) { return letter == '*'; });
  std::ranges::replace(name, '=', '_');
  utsname machine{};  // A cluster's x86-64 and Arm nodes may share one home folder.
  uname(&machine);
  const std::string identity =
      join(stack.specs_, " ") + (stack.has_pytorch() ? stack.python_ : "") + machine.machine;
  stack.folder_ = cache_folder() / "stacks" / text("{}-{}", name, cache_key(identity).substr(0, 8));
  return stack;
}

bool PackageStack::is_fetched() const {
  std::error_code ignored;
  return fs::exists(folder_ / kFetchedFile, ignored);
}

std::vector<std::string> PackageStack::command() const {
  std::vector<std::string> words;
  if (conda_) {
    words = {conda_program(),       "create",    "--yes",      "--quiet", "--prefix", folder_,
             "--override-channels", "--channel", "conda-forge"};
  } else {
    // Only wheels, so that no package's own code runs.
    words = {has_pytorch() ? place().python : python_,
             "-m",
             "pip",
             "install",
             "--quiet",
             "--only-binary=:all:"};
    // Only the command line can override a destination that pip's settings name.
    if (has_pytorch()) {
      words.insert(words.end(), {"--root=/", "--target=", "--prefix", folder_});
    } else {
      words.insert(words.end(), {"--no-deps", "--root=/", "--prefix=", "--target", folder_});
    }
  }
  words.insert(words.end(), specs_.begin(), specs_.end());
  return words;
}

void PackageStack::fetch(const std::function<void()>& tick) const {
  if (is_fetched()) return;
  std::error_code error;
  fs::create_directories(folder_.parent_path(), error);
  const OwnedDescriptor lock(
      open((folder_.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock.is_open())
    fail("cannot write to {}: {}; set FIRSTDIFF_CACHE", folder_.parent_path().string(),
         system_error_text(errno));
  // Another bisection may be fetching the same stack.
  for (; flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(100'000)) tick();
  if (is_fetched()) return;
  fs::remove_all(folder_, error);
  try {
    if (has_pytorch() && !conda_) run_installer({python_, "-m", "venv", folder_}, tick);
    run_installer(command(), tick);
  } catch (...) {
    fs::remove_all(folder_, error);
    throw;
  }
  std::ofstream(folder_ / kFetchedFile) << join(specs_, "\n") << "\n";
}

StackPlace PackageStack::place() const {
  return has_pytorch() ? StackPlace{.python = folder_ / "bin/python"} : StackPlace{{folder_}};
}

}  // namespace firstdiff
