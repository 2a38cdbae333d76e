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

/// Turns home folders into "~", user names into "<user>", host names into "<host>", and URLs, which
/// may hold credentials in any part, into "<url>". A name that
/// identifies nobody, such as "root" or "cuda", is left alone, and one that could be an ordinary
/// word is left alone in prose.
std::string anonymous(std::string_view raw, const Identity& identity);

/// The same, for whoever runs this process.
std::string anonymous(std::string_view raw);

/// The same, for a report whose subject is which machine did what.
std::string anonymous_but_for_hosts(std::string_view raw);

/// For the name of a layer or a tensor, which changes only if it holds a path or a URL.
std::string anonymous_name(const std::string& name, const Identity& identity);
std::string anonymous_name(const std::string& name);

/// Whether it looks as if it had a path, a file's name or a URL in it, whoever's that is.
bool may_hold_a_place(std::string_view raw);

/// For a file's name, where a user or a host may stand in any case, and within a word.
std::string anonymous_file_name(std::string name);

}  // namespace firstdiff
