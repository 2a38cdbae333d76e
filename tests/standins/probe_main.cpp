// Loads a stack as a worker would, and prints the file that really defines each function that the
// back end calls. From cuDNN 8 on that is a part: the front library only passes calls on.
//
//   firstdiff_probe_stack FOLDER
//
// Lines are "FUNCTION FILE", or "FUNCTION -" if nothing defines it, and then "mapped FILE".
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "capture/stacks/stack_finder.h"
#include "kernels/cuda/libraries/libraries.h"

namespace firstdiff::cuda {
namespace {

void print_definers(const Api& api, const std::vector<std::filesystem::path>& files) {
  for (const char* function : api.entries()) {
    std::string definer = "-";
    const bool is_exported = SharedLibrary(api.library().file()).find(function) != nullptr;
    for (const std::filesystem::path& file : files) {
      SharedLibrary library(file);
      if (!is_exported || library.find(function) == nullptr) continue;
      definer = real_path(library.suppliers().begin()->first);
      break;
    }
    std::puts(text("{} {}", function, definer).c_str());
  }
}

/// The files of cuDNN that may define a function of the legacy API.
std::vector<std::filesystem::path> cudnn_definers(const CudnnApi& cudnn, const StackFiles& stack) {
  if (cudnn.version().major < 8) return {cudnn.library().file()};
  std::vector<std::filesystem::path> parts;
  for (const std::filesystem::path& file : stack.libraries) {
    for (const char* start : {"libcudnn_graph", "libcudnn_ops", "libcudnn_cnn"}) {
      // By name, as the front library asks for it.
      if (file.filename().string().starts_with(start)) parts.push_back(file.filename());
    }
  }
  return parts;
}

void probe(const StackFiles& stack) {
  Libraries libraries(stack);
  print_definers(libraries.cudnn(), cudnn_definers(libraries.cudnn(), stack));
  print_definers(libraries.cublas(), {libraries.cublas().library().file()});
  if (const CublasLtApi* lt = libraries.cublas_lt()) print_definers(*lt, {lt->library().file()});
  libraries.refuse_foreign_parts();
  for (const MappedFile& file : mapped_files()) std::puts(("mapped " + file.real.string()).c_str());
}

/// The dynamic linker reads its variables only at start, so this program runs itself again.
int probe_in_child(const char* folder) {
  const PreparedStack stack({folder});
  for (const auto& [name, value] : stack.environment()) setenv(name.c_str(), value.c_str(), 1);
  std::vector<std::string> words{"firstdiff_probe_stack", "--files"};
  words.insert(words.end(), stack.files().libraries.begin(), stack.files().libraries.end());
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
    fail("the process that loads {} did not start, or died", folder);
  }
  return WEXITSTATUS(status);
}

}  // namespace
}  // namespace firstdiff::cuda

int main(int count, char** arguments) {
  try {
    if (count == 2) return firstdiff::cuda::probe_in_child(arguments[1]);
    if (count < 2 || std::string_view(arguments[1]) != "--files") {
      firstdiff::fail("usage: firstdiff_probe_stack FOLDER");
    }
    firstdiff::cuda::probe({{arguments + 2, arguments + count}});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
