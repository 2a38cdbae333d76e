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

/// Does the same with the identity of whoever runs this process.
std::string anonymous(std::string_view raw);

/// Keeps host names, for a report whose subject is which machine did what.
std::string anonymous_but_for_hosts(std::string_view raw);

/// For a name that a model gives to one of its parts. The name changes only if it holds a path or a
/// URL.
std::string anonymous_name(const std::string& name, const Identity& identity);
std::string anonymous_name(const std::string& name);

/// Whether the text seems to hold a path, a file's name or a URL, no matter whose.
bool may_hold_path_or_url(std::string_view raw);

/// For a file's name. A user or a host is also found in another letter case, and within a word.
std::string anonymous_file_name(std::string name);

}  // namespace firstdiff
