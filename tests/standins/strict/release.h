// The release that a strict stand-in plays.
#pragma once

namespace standin {

struct Release {
  int major;
  int minor;
  int patch;
  int cuda;  ///< The version that it was built for, such as 10020.
};

extern const Release kRelease;

}  // namespace standin
