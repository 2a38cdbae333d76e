#include "base/profile.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "base/text.h"

namespace firstdiff {
namespace {

struct ProfileRow {
  int64_t calls = 0;
  double seconds = 0;
  double first = 0;
  double last = 0;
};

struct Profile {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::map<std::string, ProfileRow> rows;

  [[nodiscard]] double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

/// Null unless FIRSTDIFF_PROFILE is set. It is never destroyed, since other threads may still be at
/// work at exit.
Profile* profile() {
  static Profile* const kProfile =
      std::getenv("FIRSTDIFF_PROFILE") != nullptr ? new Profile : nullptr;
  return kProfile;
}

}  // namespace

Timed::Timed(std::string_view name) : name_(name) {
  if (profile() != nullptr) start_ = profile()->now();
}

Timed::~Timed() {
  if (profile() == nullptr) return;
  const double end = profile()->now();
  const std::lock_guard lock(profile()->mutex);
  ProfileRow& row = profile()->rows[std::string(name_)];
  if (row.calls++ == 0) row.first = start_;
  row.seconds += end - start_;
  row.last = end;
}

void print_profile() {
  if (profile() == nullptr) return;
  const std::lock_guard lock(profile()->mutex);
  std::vector<std::pair<std::string, ProfileRow>> rows(profile()->rows.begin(),
                                                       profile()->rows.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return row.second.first; });
  std::string lines = text("{:>8}{:>8}{:>9}{:>8}  of {:.3f} s\n", "from", "to", "seconds", "calls",
                           profile()->now());
  for (const auto& [name, row] : rows)
    lines +=
        text("{:8.3f}{:8.3f}{:9.3f}{:8}  {}\n", row.first, row.last, row.seconds, row.calls, name);
  static_cast<void>(std::fputs(lines.c_str(), stderr));
}

}  // namespace firstdiff
