#include "capture/stacks/cache.h"

#include <cstdlib>

#include "base/text.h"
#include "kernels/cpu/cpu_device.h"

namespace firstdiff {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::filesystem::path cache_folder() {
  using std::filesystem::absolute;
  if (const std::string own = environment_variable("FIRSTDIFF_CACHE"); !own.empty())
    return absolute(own);
  if (const std::string shared = environment_variable("XDG_CACHE_HOME"); !shared.empty())
    return absolute(shared) / "firstdiff";
  const std::string home = environment_variable("HOME");
  return absolute(home.empty() ? "." : home) / ".cache/firstdiff";
}

std::string cache_key(const std::string& identity) {
  return text("{:016x}", digest_of_chunk(std::as_bytes(std::span(identity))));
}

}  // namespace firstdiff
