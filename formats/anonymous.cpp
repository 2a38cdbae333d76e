#include "formats/anonymous.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>

namespace firstdiff {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

// Accounts and hosts that images and clouds give to everybody, and words in library paths.
constexpr std::array kImpersonalNames{
    "admin", "app",    "bin",    "build", "conda",  "cpu",    "cublas", "cuda",    "cudnn",
    "data",  "debian", "dev",    "gnu",   "gpu",    "home",   "lib",    "lib64",   "linux",
    "local", "model",  "nobody", "opt",   "nvidia", "python", "root",   "pytorch", "localhost",
    "test",  "tmp",    "torch",  "user",  "ubuntu", "usr",    "venv",   "work",    "firstdiff"};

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
std::string without_other_homes(std::string text) {
  for (const std::string_view parent : {"/home/", "/Users/", "/users/"}) {
    for (size_t at = text.find(parent); at != std::string::npos; at = text.find(parent, at + 1)) {
      const auto begin = text.begin() + static_cast<std::ptrdiff_t>(at + parent.size());
      const auto end = std::find_if_not(begin, text.end(), is_file_name_part);
      if (begin != end) text.replace(begin, end, "<user>");
    }
  }
  return text;
}

/// Whether the position lies in a path, an address, an assignment or a text of one word.
bool is_outside_prose(std::string_view text, size_t position) {
  const size_t blank = text.find_last_of(kBlanks, position);
  const size_t begin = blank == std::string_view::npos ? 0 : blank + 1;
  const std::string_view word = text.substr(begin, text.find_first_of(kBlanks, position) - begin);
  return word.size() == text.size() || word.find_first_of("/@=~") != std::string_view::npos;
}

std::string without_name(const std::string& text, std::string_view name, std::string_view mask) {
  if (name.size() < 2 || std::none_of(name.begin(), name.end(), is_letter) ||
      std::find(kImpersonalNames.begin(), kImpersonalNames.end(), name) != kImpersonalNames.end()) {
    return text;
  }
  const bool could_be_a_word = std::all_of(name.begin(), name.end(), is_letter);
  return replace_where(text, name, mask, [&](std::string_view all, size_t begin, size_t end) {
    return (begin == 0 || !is_letter_or_digit(all[begin - 1])) &&
           (end == all.size() || !is_letter_or_digit(all[end])) &&
           (!could_be_a_word || is_outside_prose(all, begin));
  });
}

Identity own_identity() {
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

}  // namespace

std::string anonymous(std::string_view raw, const Identity& identity) {
  std::string result(raw);
  for (const std::string& home : identity.homes) result = without_home(result, home);
  result = without_other_homes(std::move(result));
  // Hosts first, since they are often named after their owner.
  for (const std::string& host : identity.hosts) result = without_name(result, host, "<host>");
  for (const std::string& user : identity.users) result = without_name(result, user, "<user>");
  return result;
}

std::string anonymous(std::string_view raw) {
  static const Identity identity = own_identity();
  return anonymous(raw, identity);
}

}  // namespace firstdiff
