#include "cli/program.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>

#include "base/suggest.h"
#include "cli/python_commands.h"
#include "cli/tools.h"
#include "compare/result/verdict.h"
#include "kernels/cpu/blas_threads.h"
#include "tools/common/terminal.h"
#include "tools/record/recorder.h"

namespace firstdiff::cli {
namespace {

std::string exit_codes_text(const std::string& codes) {
  return text("Exit codes: {};\n2 bad usage or bad input.", codes);
}

void require_command(const std::string& typed, const std::vector<std::string>& names) {
  if (typed.starts_with('-') || std::ranges::count(names, typed) > 0) return;
  fail("there is no command '{}'; {}", typed, suggest(typed, names));
}

CLI::Option* declare(CLI::App& app, const Option& option) {
  if (option.kind == Option::Kind::kFlag)
    return app.add_flag(option.names)->description(option.help);
  CLI::Option* declared =
      app.add_option(option.names)->description(option.help)->type_name(option.value);
  if (option.kind == Option::Kind::kRepeated)
    declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.kind == Option::Kind::kRepeated && !option.names.starts_with('-'))
    declared->expected(1, -1)->allow_extra_args();
  return declared->required(option.kind == Option::Kind::kRequired);
}

int run_command_line(int count, char** arguments) {
  CLI::App app(
      "Finds the first layer and element at which a model diverges between CUDA stacks, and "
      "which side is wrong.",
      "firstdiff");
  app.set_version_flag("--version", std::string("firstdiff " FIRSTDIFF_VERSION) +
                                        (FIRSTDIFF_HAS_CUDA == 1 ? "" : " (CPU only)"));
  app.footer(
      "To report a script that fails, start here. Each command then prints the next one.\n"
      "  firstdiff record -o bug.h5 script.py\n\n"
      "A layer is one call of an operator, and a bundle is the file that holds a run's layers.\n"
      "A stack is the software under a model: cuDNN, cuBLAS, the driver and PyTorch.\n"
      "The referee checks each layer against a float64 result.\n\n"
      "Each command's --help has its options and exit codes.");
  app.require_subcommand(0, 1);
  std::vector<std::pair<CLI::App*, std::unique_ptr<Command>>> commands;
  std::vector<std::pair<CLI::Option*, Option>> options;
  std::vector<std::string> names;
  for (const auto& [name, summary] : kPythonCommands) {
    if (count > 1 && std::string_view(arguments[1]) == name)
      hand_to_python({arguments + 1, arguments + count});
    app.add_subcommand(name, summary);
    names.emplace_back(name);
  }
  for (const Tool& tool : all_tools()) {
    CLI::App* subcommand = app.add_subcommand(tool.name, tool.summary);
    subcommand->footer(exit_codes_text(tool.exit_codes));
    names.push_back(tool.name);
    Command& command = *commands.emplace_back(subcommand, tool.command()).second;
    for (const Option& option : command.options())
      options.emplace_back(declare(*subcommand, option), option);
  }
  if (count > 1) require_command(arguments[1], names);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  for (const auto& [declared, option] : options) {
    for (const std::string& typed : declared->results()) option.take(typed);
  }
  for (const auto& [subcommand, command] : commands) {
    if (subcommand->parsed()) return command->run();
  }
  std::cerr << app.help();
  return kExitUsage;
}

std::vector<TaskEntry> all_tasks() {
  std::vector<TaskEntry> tasks;
  for (const Tool& tool : all_tools())
    tasks.insert(tasks.end(), tool.tasks.begin(), tool.tasks.end());
  return tasks;
}

/// An error may quote names from a file. Its own line breaks stay.
void print_error(const std::string& message) {
  std::cerr << "firstdiff: ";
  for (const std::string& line : parts_between(message + '\n', '\n'))
    std::cerr << printable(line) << '\n';
}

}  // namespace

int run_program(int count, char** arguments, const BackendOpener& open) {
  unset_blas_threads();
  leave_launch();
  try {
    const std::string_view role = count > 1 ? arguments[1] : "";
    if (role == kOnStackArgument) return run_on_stack({arguments + 2, arguments + count});
    if (count != 2 || (role != kWorkerArgument && role != kRecorderArgument))
      return run_command_line(count, arguments);
    role == kWorkerArgument ? serve(supervisor_channel(), all_tasks(), open) : serve_recording();
    return 0;
  } catch (const Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kExitUsage;
  }
}

}  // namespace firstdiff::cli
