// The back end that has a PyTorch run a bundle's calls, in a Python process of its own.
#pragma once

#include <array>

#include "capture/backend_choice.h"

namespace firstdiff::pytorch {

struct PythonChoice {
  std::string python;  ///< Empty: the first on the path, if it has PyTorch.
  bool native = false;
};

constexpr std::array kPythonsOnPath{"python3", "python"};

/// What the report says if no Python was named.
constexpr const char* kNativeNote =
    "replayed by firstdiff's own back ends, not by PyTorch (--native)";
std::string path_python_note(const std::string& python);
std::string no_python_note(const std::string& reason);

/// The back end for replaying `graph`, with a line in `notes` on the choice if that has PyTorch's
/// calls. `open` supplies the native one, whose device also serves the referee under PyTorch.
std::unique_ptr<Backend> open_backend_for(const Graph& graph, const PythonChoice& choice,
                                          const std::string& device, const StackFiles& stack,
                                          const BackendOpener& open,
                                          std::vector<std::string>& notes);

}  // namespace firstdiff::pytorch
