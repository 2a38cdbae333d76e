// How a tool describes itself. Only cli/program.cpp includes CLI11, which is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/enum_names.h"
#include "capture/worker/worker.h"

namespace firstdiff {

struct Option {
  enum class Kind { kOptional, kRequired, kRepeated, kFlag };

  std::string names;  ///< "-o,--output"; without a dash it is positional.
  std::string value;  ///< What the value is called in the help.
  std::string help;
  std::function<void(const std::string&)> take;
  Kind kind = Kind::kOptional;
};

using Options = std::vector<Option>;

class Command {
 public:
  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Options options() = 0;

  /// Called after the options have taken their values. Returns the exit code.
  virtual int run() = 0;
};

template <class Derived>
std::unique_ptr<Command> make_command() {
  return std::make_unique<Derived>();
}

/// All that the program needs to know of a tool. cli/tools.cpp has the table of them.
struct Tool {
  std::string name;
  std::string summary;
  std::string exit_codes =
      "0 identical or rounding; 1 precision, unstable, wrong or crashed;\n125 incomplete";
  std::unique_ptr<Command> (*command)() = nullptr;
  std::vector<TaskEntry> tasks;  ///< The tasks that the tool's folder defines.
};

/// `Text` is a string or a path.
template <class Text>
Option text_option(std::string names, std::string value, std::string help, Text& to,
                   Option::Kind kind = Option::Kind::kOptional) {
  return {names, std::move(value), std::move(help),
          [&to, names](const std::string& typed) {
            if (typed.empty()) fail("{} is empty", names);
            to = typed;
          },
          kind};
}

inline Option flag_option(std::string names, std::string help, bool& to) {
  return {std::move(names), "", std::move(help), [&to](const std::string&) { to = true; },
          Option::Kind::kFlag};
}

/// `To` is the enum or an optional one.
template <class Enum, class To>
Option enum_option(const std::string& name, std::string help, To& to) {
  return {name, join(all_names<Enum>(), "|"), std::move(help),
          [&to, name](const std::string& typed) { to = parse_name<Enum>(typed, name); }};
}

}  // namespace firstdiff
