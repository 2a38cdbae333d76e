#include <iostream>

#include "capture/run/backend_choice.h"
#include "tests/sweep/sweeps.h"

int main(int count, char** arguments) {
  namespace sweep = firstdiff::sweep;
  const std::vector<std::string> words(arguments + 1, arguments + count);
  try {
    if (words.size() < 3 || (words[0] != "alarms" && words[0] != "faults")) {
      firstdiff::fail("usage: firstdiff_sweep alarms|faults DEVICE COUNT [SEED [WEIGHTS]]");
    }
    firstdiff::Notes notes;
    const auto backend = firstdiff::open_backend(words[1], {}, notes);
    sweep::CaseMaker maker(words.size() > 3 ? std::stoull(words[3]) : 0,
                           words.size() > 4 ? words[4] : "");
    const auto run = words[0] == "alarms" ? sweep::count_false_alarms : sweep::count_found_faults;
    return run(*backend, maker, std::stoll(words[2])) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
