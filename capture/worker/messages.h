// What a supervisor and its worker tell each other. Neither knows any task.
//
// A task is a plain struct that holds a request, and that has:
//
//   kName             its name, under which its tool lists it
//   Result            a plain type, in which the worker answers
//   first_stage()     what the worker does first
//   run(Worker&)      the work, which returns the Result
//   News              optional: a plain type for parts of the result, which outlive a crash
//   output            optional: an unfinished file, which the worker removes if it is orphaned
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/core/note.h"

namespace firstdiff {

/// What the worker is busy with. That decides how long it may be silent, and what its death means.
struct Stage {
  enum class Kind { kOpeningBundle, kReadingFile, kLoadingStack, kWorking };

  Kind kind = Kind::kWorking;
  std::filesystem::path file;         ///< The one that is being opened or read.
  std::filesystem::path second_file;  ///< Another that is being opened at the same time.
};

/// The supervisor's one message starts with this. The task follows.
struct RequestHeader {
  std::string task;
  std::vector<std::filesystem::path> libraries;  ///< Of the stack that --stack names.
};

/// What a run goes through: usually its layers.
struct Steps {
  std::vector<std::string> names;
  std::vector<double> work;  ///< The work of each step, in any one unit. Empty if unknown.
};

/// Why a worker ended without a result.
struct Failure {
  enum class Kind { kBadInput, kOutOfMemory, kNoStack, kDeviceFault, kStopped };

  Kind kind = Kind::kBadInput;
  Note reason;
};

/// Each message of the worker starts with its kind, and goes on with what the comment names.
enum class Update {
  kStage,    ///< A Stage.
  kSteps,    ///< Steps.
  kStack,    ///< The StackDescription of the back end that has been opened.
  kPhase,    ///< The position of a step, and its Phase.
  kNews,     ///< The task's News.
  kResult,   ///< The task's Result. Nothing follows.
  kFailure,  ///< A Failure. Nothing follows.
};

}  // namespace firstdiff
