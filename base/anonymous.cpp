#include "base/anonymous.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace firstdiff {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// Accounts and hosts that images and clouds give to everybody, and words in library paths.
constexpr std::array kImpersonalNames{
    "admin", "app",     "bin",       "build",     "conda",  "cpu",   "cublas", "cuda",
    "cudnn", "data",    "debian",    "dev",       "gnu",    "gpu",   "home",   "lib",
    "lib64", "linux",   "local",     "model",     "nobody", "opt",   "nvidia", "python",
    "root",  "pytorch", "localhost", "test",      "tmp",    "torch", "user",   "ubuntu",
    "usr",   "venv",    "work",      "firstdiff", "host",   "url"};

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool is_file_name_part(char c) {
  return is_letter_or_digit(c) || c == '.' || c == '_' || c == '-' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Replaces each occurrence of `word` for which `accept(text, begin, end)` holds.
template <class Accept>
std::string replace_where(std::string_view text, std::string_view word, std::string_view mask,
                          const Accept& accept) {
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(word); at != std::string_view::npos;
       at = text.find(word, std::max(at + 1, done))) {
    if (!accept(text, at, at + word.size())) continue;
    result.append(text.substr(done, at - done)).append(mask);
    done = at + word.size();
  }
  return result.append(text.substr(done));
}

std::string without_home(const std::string& text, std::string_view home) {
  while (home.ends_with('/')) home.remove_suffix(1);
  if (!home.starts_with('/')) return text;
  return replace_where(text, home, "~", [](std::string_view all, size_t begin, size_t end) {
    return (begin == 0 || !is_file_name_part(all[begin - 1])) &&
           (end == all.size() || !is_file_name_part(all[end]));
  });
}

/// A stack often lies in a colleague's home folder.
std::string without_other_homes(std::string text, std::initializer_list<std::string_view> parents) {
  for (const std::string_view parent : parents) {
    for (size_t at = text.find(parent); at != std::string::npos; at = text.find(parent, at + 1)) {
      const auto begin = text.begin() + static_cast<std::ptrdiff_t>(at + parent.size());
      const auto end = std::find_if_not(begin, text.end(), is_file_name_part);
      if (begin != end) text.replace(begin, end, "<user>");
    }
  }
  return text;
}

/// Whether a dot at `from` or later starts an extension.
bool has_extension(std::string_view word, size_t from) {
  for (size_t dot = std::max<size_t>(from, 1); dot + 1 < word.size(); ++dot) {
    if (word[dot] == '.' && word[dot - 1] != '.' && is_letter(word[dot + 1])) return true;
  }
  return false;
}

/// Whether the position lies in a path, a file's name, an address, an assignment or a text of one
/// word. "torch.max" and "aten::max.dim" are none of those.
bool is_outside_prose(std::string_view text, size_t position) {
  const size_t blank = text.find_last_of(kBlanks, position);
  const size_t begin = blank == std::string_view::npos ? 0 : blank + 1;
  const std::string_view word = text.substr(begin, text.find_first_of(kBlanks, position) - begin);
  return word.size() == text.size() || word.find_first_of("/\\@=~") != std::string_view::npos ||
         (has_extension(word, position - begin) && word.find("::") == std::string_view::npos);
}

bool is_personal(std::string_view name) {
  return name.size() >= 2 && std::ranges::any_of(name, is_letter) &&
         std::ranges::find(kImpersonalNames, name) == kImpersonalNames.end();
}

std::string without_name(const std::string& text, std::string_view name, std::string_view mask) {
  if (!is_personal(name)) return text;
  const bool could_be_a_word = std::ranges::all_of(name, is_letter);
  return replace_where(text, name, mask, [&](std::string_view all, size_t begin, size_t end) {
    return (begin == 0 || !is_letter_or_digit(all[begin - 1])) &&
           (end == all.size() || !is_letter_or_digit(all[end])) &&
           (!could_be_a_word || is_outside_prose(all, begin));
  });
}

/// Such links are kept, because the libraries' error messages refer to their documentation.
bool is_plain_link_to_docs(std::string_view url) {
  constexpr std::array kSites{"https://pytorch.org/", "https://docs.pytorch.org/",
                              "https://github.com/pytorch/", "https://docs.nvidia.com/"};
  return url.find_first_of("?@=") == std::string_view::npos &&
         url.rfind("://") == url.find("://") &&
         std::ranges::any_of(kSites, [&](const char* site) { return url.starts_with(site); });
}

/// Where a URL starts in a word, or npos. HTTP clients also quote one without its scheme, as
/// "user:token@host.org" or "/file?signature=...".
size_t start_of_url(std::string_view word) {
  constexpr size_t kNone = std::string_view::npos;
  const size_t at = word.rfind('@');
  const bool has_login = at != kNone && word.find(':') < at && word.find('.', at) != kNone;
  const bool has_query = word.find('=', word.find('?')) != kNone;
  if (word.find("://") == kNone && !has_login && !has_query) return kNone;
  const size_t quote = word.find_last_of("'\"([<", word.find_first_of(":?"));
  return quote == kNone ? 0 : quote + 1;
}

std::string without_urls(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find_first_of(kBlanks));
    word = word.substr(0, word.find_last_not_of("'\")]>.,;:") + 1);
    const size_t start = start_of_url(word);
    if (start == std::string_view::npos || is_plain_link_to_docs(word.substr(start))) {
      result += word;
    } else {
      result.append(word.substr(0, start)) += "<url>";
    }
    const size_t next = std::min(text.find_first_of(kBlanks), text.size() - 1) + 1;
    result += text.substr(word.size(), next - word.size());
    text.remove_prefix(next);
  }
  return result;
}

/// Some exporters name a node after its source line, such as "model.py:12".
bool names_source_file(std::string_view name) {
  const size_t at = name.rfind(".py");
  return at != std::string_view::npos &&
         (at + 3 == name.size() || !(is_letter(name[at + 3]) || name[at + 3] == '_'));
}

/// Exporters give layers names that look like absolute paths. So a name counts as a path only if it
/// has a drive or a common top-level folder.
bool holds_absolute_path(std::string_view name) {
  constexpr std::array kTops{"afs",   "data", "export", "fsx",     "gpfs", "lustre",
                             "media", "mnt",  "nfs",    "opt",     "raid", "scratch",
                             "srv",   "tmp",  "var",    "Volumes", "work", "workspace"};
  if (name.find(":\\") != std::string_view::npos || name.find(":/") != std::string_view::npos)
    return true;
  for (size_t at = name.find('/'); at != std::string_view::npos; at = name.find('/', at + 1)) {
    if (at > 0 && (is_letter_or_digit(name[at - 1]) || name[at - 1] == '_')) continue;
    const size_t end = name.find('/', at + 1);
    if (end != std::string_view::npos &&
        std::ranges::find(kTops, name.substr(at + 1, end - at - 1)) != kTops.end())
      return true;
  }
  return false;
}

/// Where only identifiers may be names, exporters turn a path's slashes into underscores.
std::string without_flattened_home(std::string name) {
  for (const std::string_view parent : {"_home_", "_Users_"}) {
    const size_t at = name.find(parent);
    if (at == std::string::npos || (at > 0 && !names_source_file(name))) continue;
    const size_t begin = at + parent.size();
    const size_t end = name.find('_', begin);
    if (end != std::string::npos && end > begin) name.replace(begin, end - begin, "<user>");
  }
  return name;
}

Identity find_own_identity() {
  Identity identity;
  if (const char* home = std::getenv("HOME")) identity.homes.emplace_back(home);
  for (const char* variable : {"USER", "LOGNAME", "SUDO_USER"}) {
    if (const char* user = std::getenv(variable)) identity.users.emplace_back(user);
  }
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  if (getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found) == 0 &&
      found != nullptr) {
    identity.users.emplace_back(entry.pw_name);
    identity.homes.emplace_back(entry.pw_dir);
  }
  for (size_t i = identity.homes.size(); i-- > 0;) {
    std::error_code ignored;
    identity.homes.push_back(std::filesystem::canonical(identity.homes[i], ignored).string());
  }
  if (gethostname(buffer.data(), buffer.size() - 1) == 0) {
    const std::string host = buffer.data();
    identity.hosts = {host, host.substr(0, host.find('.'))};
  }
  return identity;
}

const Identity& own_identity() {
  static const Identity identity = find_own_identity();
  return identity;
}

}  // namespace

std::string anonymous(std::string_view raw, const Identity& identity) {
  std::string result = without_urls(raw);
  for (const std::string& home : identity.homes) result = without_home(result, home);
  result = without_other_homes(std::move(result),
                               {"/home/", "/Users/", "/users/", "\\Users\\", "\\users\\"});
  // Hosts first, since they are often named after their owner.
  for (const std::string& host : identity.hosts) result = without_name(result, host, "<host>");
  for (const std::string& user : identity.users) result = without_name(result, user, "<user>");
  return result;
}

std::string anonymous(std::string_view raw) { return anonymous(raw, own_identity()); }

std::string anonymous_but_for_hosts(std::string_view raw) {
  return anonymous(raw, {own_identity().homes, own_identity().users, {}});
}

// Many names only look like paths, and must stay: "/users/Gather" is an embedding, "/root/Add" is
// not a home, "/node1/Add" is not a host, and "1/max_pool2d" has no user in it.
std::string anonymous_name(const std::string& name, const Identity& identity) {
  std::string result = without_flattened_home(name);
  if (name.find_first_of("/\\@") != std::string::npos) {
    result = without_urls(result);
    for (const std::string& home : identity.homes) {
      if (home != "/root") result = without_home(result, home);
    }
    result = without_other_homes(std::move(result),
                                 {"/home/", "/Users/", ":/users/", "\\Users\\", "\\users\\"});
  }
  if (result == name && !names_source_file(name) && !holds_absolute_path(name)) return name;
  for (const std::string& user : identity.users) result = without_name(result, user, "<user>");
  return result;
}

std::string anonymous_name(const std::string& name) { return anonymous_name(name, own_identity()); }

bool may_hold_path_or_url(std::string_view raw) {
  return raw.find_first_of("/\\@?") != std::string_view::npos || has_extension(raw, 0);
}

std::string anonymous_file_name(std::string name) {
  constexpr size_t kShortestWithinAWord = 4;
  const auto hide = [&](const std::string& owner, std::string_view mask) {
    if (!is_personal(owner)) return;
    const std::string sought = in_lower_case(owner);
    for (size_t at = 0; (at = in_lower_case(name).find(sought, at)) != std::string::npos; ++at) {
      const size_t end = at + sought.size();
      const bool alone =
          (at == 0 || !is_letter(name[at - 1])) && (end == name.size() || !is_letter(name[end]));
      if (!alone && sought.size() < kShortestWithinAWord) continue;
      name.replace(at, sought.size(), mask);
      at += mask.size() - 1;
    }
  };
  for (const std::string& host : own_identity().hosts) hide(host, "<host>");
  for (const std::string& user : own_identity().users) hide(user, "<user>");
  return name;
}

}  // namespace firstdiff
