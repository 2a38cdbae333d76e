#include "cli/python_commands.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/python_start.h"

namespace firstdiff::cli {
namespace {

/// Its first argument is a checkout's python/, or is empty.
constexpr const char* kRunPackage = R"(import importlib.util, runpy
sys.path[:0] = filter(None, [sys.argv.pop(1)])
if importlib.util.find_spec("firstdiff") is None:
    sys.stderr.write("firstdiff: %s needs the Python package, which %s does not have. Install "
                     "it there with pip, or name another Python in FIRSTDIFF_PYTHON\n"
                     % (sys.argv[1], sys.executable))
    sys.exit(2)
runpy.run_module("firstdiff", run_name="__main__")
)";

}  // namespace

void hand_to_python(const std::vector<std::string>& words) {
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path checkout = program.parent_path().parent_path() / "python";
  const std::string named = environment_variable("FIRSTDIFF_PYTHON");
  const std::string python = named.empty() ? "python3" : named;
  // The variables of python_start() are left out, since the user's program would inherit them.
  std::vector<std::string> all = python_start(python, kRunPackage).words;
  all.push_back(exists(checkout / "firstdiff/__main__.py") ? checkout.string() : "");
  all.insert(all.end(), words.begin(), words.end());
  std::vector<char*> pointers;
  pointers.reserve(all.size() + 1);
  for (std::string& word : all) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  setenv("FIRSTDIFF", program.c_str(), 0);
  execvp(python.c_str(), pointers.data());
  fail("{} needs Python, and {} cannot be started: {}. Name one in FIRSTDIFF_PYTHON", words.at(0),
       python, system_error_text(errno));
}

void leave_launch() { unsetenv("FIRSTDIFF_LAUNCH"); }

}  // namespace firstdiff::cli
