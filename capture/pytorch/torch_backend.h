// The back end that has a PyTorch run a bundle's calls, in a Python process of its own.
#pragma once

#include <functional>

#include "capture/backend_choice.h"

namespace firstdiff::pytorch {

struct PythonChoice {
  std::string python;  ///< Empty: the first on the path, if it has PyTorch.
  bool native = false;
};

constexpr const char* kNativeNote =
    "replayed by firstdiff's own back ends, not by PyTorch (--native)";

/// Calls `start` with each Python on the path, until one does not throw StackUnavailable. If all
/// do, it returns why the first did. `notes` gets a line on what then replays the bundle.
std::optional<std::string> try_pythons_on_path(const std::function<void(const char*)>& start,
                                               std::vector<std::string>& notes);

/// The back end for replaying `graph`, with a line in `notes` on the choice if that has PyTorch's
/// calls. `open` supplies the native one, whose device also serves the referee under PyTorch.
std::unique_ptr<Backend> open_backend_for(const Graph& graph, const PythonChoice& choice,
                                          const std::string& device, const StackFiles& stack,
                                          const BackendOpener& open,
                                          std::vector<std::string>& notes);

}  // namespace firstdiff::pytorch
