// The program, with the fault that FIRSTDIFF_TEST_FAULT names beneath it:
// "SYMPTOM LAYER [NUMBER [EARLIER_LAYER...]]".
#include <cstdlib>
#include <sstream>

#include "cli/program.h"
#include "tests/support/faulty_backend.h"

int main(int count, char** arguments) {
  using firstdiff::Backend;
  std::unique_ptr<Backend> beneath;
  return firstdiff::cli::run_program(
      count, arguments,
      [&](const std::string& device, const firstdiff::StackFiles& stack,
          std::vector<std::string>& notes) -> std::unique_ptr<Backend> {
        const char* described = std::getenv("FIRSTDIFF_TEST_FAULT");
        firstdiff::testing::Fault fault;
        std::istringstream words(described == nullptr ? "" : described);
        words >> fault.symptom >> fault.layer >> fault.number;
        for (std::string name; words >> name;) fault.after.push_back(name);
        if (fault.symptom == "no_stack")
          firstdiff::fail<firstdiff::StackUnavailable>("the stack does not load");
        beneath = firstdiff::open_backend(device, stack, notes);
        return std::make_unique<firstdiff::testing::FaultyBackend>(*beneath, fault);
      });
}
