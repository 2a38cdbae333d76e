// The program as the other end of firstdiff.record.
#pragma once

#include <string>
#include <vector>

namespace firstdiff {

/// The one argument that makes the program a recorder. Its standard input is the socket.
constexpr const char* kRecorderArgument = "--recorder";
[[noreturn]] void serve_recording();

/// `--on-stack DIR... -- COMMAND...` runs the command with those libraries under its PyTorch.
constexpr const char* kOnStackArgument = "--on-stack";
int run_on_stack(const std::vector<std::string>& words);

}  // namespace firstdiff
