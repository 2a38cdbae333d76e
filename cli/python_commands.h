// The commands that the Python package carries out.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace firstdiff::cli {

struct PythonCommand {
  const char* name;
  const char* summary;
};

constexpr std::array kPythonCommands{
    PythonCommand{"record", "Record every PyTorch operator that a program runs"},
    PythonCommand{"watch", "Run a PyTorch program, and save the first layer that goes wrong"},
    PythonCommand{"record-onnxruntime", "Run an ONNX model in ONNX Runtime, and judge each node"}};

/// Replaces this process by `python -m firstdiff` with these words.
[[noreturn]] void hand_to_python(const std::vector<std::string>& words);

/// Keeps a `record` or `watch` that this process runs below from following the Pythons it starts.
void leave_launch();

}  // namespace firstdiff::cli
