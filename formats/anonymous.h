// Removing from text what would identify a person or a machine.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace firstdiff {

struct Identity {
  std::vector<std::string> homes;  ///< Absolute folders.
  std::vector<std::string> users;
  std::vector<std::string> hosts;
};

/// Turns home folders into "~", user names into "<user>" and host names into "<host>". A name that
/// identifies nobody, such as "root" or "cuda", is left alone, and one that could be an ordinary
/// word is left alone in prose.
std::string anonymous(std::string_view raw, const Identity& identity);

/// The same, for whoever runs this process.
std::string anonymous(std::string_view raw);

}  // namespace firstdiff
