// The program, with the fault that FIRSTDIFF_TEST_FAULT names beneath it:
// "SYMPTOM LAYER [NUMBER [EARLIER_LAYER...]]".
//
// With --device auto, a --stack is really loaded, and the CPU then stands in for its GPU. The
// variable may then be "PATTERN:FAULT;...": the first pattern that matches "cuDNN 9.1.0
// cuBLAS 13.0.0" gives the fault.
#include <fnmatch.h>

#include <sstream>

#include "capture/run/backend_choice.h"
#include "capture/stacks/cache.h"
#include "capture/stacks/place.h"
#include "cli/program.h"
#include "kernels/cuda/libraries/libraries.h"
#include "tests/support/faulty_backend.h"

namespace firstdiff::testing {
namespace {

Fault described_fault(const StackDescription& stack) {
  const std::string versions =
      text("cuDNN {} cuBLAS {}", library_version(stack, "cuDNN"), library_version(stack, "cuBLAS"));
  std::string described = environment_variable("FIRSTDIFF_TEST_FAULT");
  if (!stack.libraries.empty()) {
    std::istringstream rules(std::exchange(described, ""));
    for (std::string pattern, fault; described.empty() && std::getline(rules, pattern, ':');) {
      std::getline(rules, fault, ';');
      if (fnmatch(pattern.c_str(), versions.c_str(), FNM_EXTMATCH) == 0) described = fault;
    }
    std::fprintf(stderr, "opened %s\n", versions.c_str());
  }
  Fault fault{.libraries = stack.libraries};
  std::istringstream words(described);
  words >> fault.symptom >> fault.layer >> fault.number;
  for (std::string name; words >> name;) fault.after.push_back(name);
  return fault;
}

std::unique_ptr<Backend> open_faulty(const std::string& device, const StackFiles& files,
                                     Notes& notes) {
  static std::unique_ptr<Backend> beneath;
  StackDescription stack;
  const bool stands_in = !files.libraries.empty() && device == "auto";
  if (stands_in) cuda::Libraries(files).describe(stack);
  const Fault fault = described_fault(stack);
  if (fault.symptom == "no_stack") fail<StackUnavailable>("the stack does not load");
  beneath = open_backend(stands_in ? "cpu" : device, files, notes);
  return std::make_unique<FaultyBackend>(*beneath, fault);
}

}  // namespace
}  // namespace firstdiff::testing

int main(int count, char** arguments) {
  return firstdiff::cli::run_program(count, arguments, firstdiff::testing::open_faulty);
}
