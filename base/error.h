// The exceptions that the library throws. Their type decides the verdict or the exit code.
#pragma once

#include <stdexcept>

#include "base/text.h"

namespace firstdiff {

/// Bad usage, bad input or a failed write: exit code 2. The message is complete for a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device or the host could not supply memory. A replay that meets this is `incomplete`.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The driver, the GPU or the libraries of a stack could not be loaded.
class StackUnavailable : public Error {
 public:
  using Error::Error;
};

/// Libraries were loaded that do not belong together, or that the named stack does not have.
class MixedLibraries : public StackUnavailable {
 public:
  using StackUnavailable::StackUnavailable;
};

/// The device or a vendor library failed while working. The layer that was running `crashed`.
class DeviceFault : public Error {
 public:
  using Error::Error;
};

/// Data changed on its way between the host and a GPU.
class CorruptTransfer : public DeviceFault {
 public:
  using DeviceFault::DeviceFault;
};

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Exception(format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...)));
}

}  // namespace firstdiff
