// Loads libraries as a worker would, without a GPU, and prints what it got. The dynamic linker
// reads its variables only at start, so tests of them need a process of their own.
//
//   firstdiff_load_stack [FILE...] [--late FILE]
#include <cstdio>

#include "kernels/cuda/libraries/libraries.h"

int main(int count, char** arguments) {
  using firstdiff::text;
  try {
    firstdiff::StackFiles files;
    std::string late;
    for (int i = 1; i < count; ++i) {
      if (std::string_view(arguments[i]) == "--late" && i + 1 < count) {
        late = arguments[++i];
      } else {
        files.libraries.emplace_back(arguments[i]);
      }
    }
    firstdiff::cuda::Libraries libraries(files);
    if (!late.empty()) {
      const firstdiff::cuda::SharedLibrary loaded(late);
      libraries.refuse_foreign_parts();
    }
    firstdiff::StackDescription stack;
    libraries.describe(stack);
    for (const auto& [name, version, path] : stack.libraries) {
      std::puts(text("{} {} {}", name, version, path).c_str());
    }
    for (const std::string& warning : sentences_of(stack.warnings))
      std::puts(("warning: " + warning).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::printf("refused: %s\n", error.what());
    return 1;
  }
}
