#include "capture/run/backend_choice.h"
#include "cli/program.h"

int main(int count, char** arguments) {
  return firstdiff::cli::run_program(count, arguments, firstdiff::open_backend);
}
