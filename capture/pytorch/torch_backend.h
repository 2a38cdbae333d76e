// The back end that has a PyTorch run a bundle's calls, in a Python process of its own.
#pragma once

#include "capture/run/backend_choice.h"
#include "capture/worker/worker.h"

namespace firstdiff::pytorch {

struct PythonChoice {
  std::string python;  ///< Empty: see start_default_python().
  bool native = false;
  int server = -1;  ///< The socket of a ForkServer for that Python, if there is one.
  /// The work is a small case of `reduce`. The CPU judges it sooner than a GPU would start.
  bool small = false;
  std::vector<std::string> imports;  ///< Modules or files whose code the bundle may call.
};

constexpr const char* kNativeNote =
    "replayed by firstdiff's own back ends, not by PyTorch (--native)";

/// Whether PythonChoice::small suits this graph.
bool is_small_case(const Graph& graph);

/// Opens the back end that replays `graph`. For a graph from PyTorch, it notes which was chosen.
/// `open` supplies the native back end, whose device also serves the referee under PyTorch.
std::unique_ptr<Backend> open_backend_for(const Graph& graph, const PythonChoice& choice,
                                          const std::string& device, const StackFiles& stack,
                                          const BackendOpener& open, Notes& notes);

bool calls_pytorch(const Backend& backend);

}  // namespace firstdiff::pytorch
