// What the strict stand-ins share. They check their arguments by the rules of one release, and then
// compute on the host. They take no constant from the back end, which is what they test.
//
// FIRSTDIFF_STANDIN_GPU     the compute capability, times ten
// FIRSTDIFF_STANDIN_DRIVER  the driver's CUDA version, such as 10020
// FIRSTDIFF_STANDIN_LOG     a file for a line on each computing call, and on each broken rule
// FIRSTDIFF_STANDIN_FAIL    a function, which then returns FIRSTDIFF_STANDIN_STATUS
// FIRSTDIFF_STANDIN_ERRATIC a card (cards.h) on which results blow up, differently each time
// FIRSTDIFF_STANDIN_SHORT_SUMS  how many of the last terms cuBLAS drops
#pragma once

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "formats/core/element.h"
#include "tests/standins/export.h"
#include "tests/standins/strict/release.h"

/// Logs a broken rule, and returns `status` from the function.
#define STANDIN_REQUIRE(condition, status)                                  \
  do {                                                                      \
    if (!(condition)) return standin::broken(__func__, #condition, status); \
  } while (false)

/// Returns the status that a test has ordered for this function, if any.
#define STANDIN_MAY_FAIL()                                            \
  do {                                                                \
    if (const int status = standin::ordered(__func__)) return status; \
  } while (false)

namespace standin {

using firstdiff::DType;

inline int setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? static_cast<int>(std::strtol(value, nullptr, 10)) : 0;
}

inline int gpu() { return setting("FIRSTDIFF_STANDIN_GPU"); }

template <class... Values>
void note(const char* pattern, Values... values) {
  const char* name = std::getenv("FIRSTDIFF_STANDIN_LOG");
  FILE* log = name != nullptr ? std::fopen(name, "a") : nullptr;
  if (log == nullptr) return;
  std::fprintf(log, pattern, values...);
  std::fclose(log);
}

inline int broken(const char* function, const char* rule, int status) {
  note("BROKEN in %s: %s\n", function, rule);
  return status;
}

inline int ordered(const char* function) {
  const char* name = std::getenv("FIRSTDIFF_STANDIN_FAIL");
  const bool chosen = name != nullptr && std::strcmp(name, function) == 0;
  return chosen ? setting("FIRSTDIFF_STANDIN_STATUS") : 0;
}

inline int get_property(int which, int* value) {
  if (which == 0) *value = kRelease.major;
  if (which == 1) *value = kRelease.minor;
  if (which == 2) *value = kRelease.patch;
  return 0;
}

/// Each kind of handle and descriptor has a tag, so that one in another's place is noticed.
template <char Tag>
struct Tagged {
  static constexpr char kTag = Tag;
  char tag = Tag;
};

template <class Object>
bool is(const Object* object) {
  return object != nullptr && object->tag == Object::kTag;
}

template <class Object>
int create(Object** object) {
  *object = new Object;
  return 0;
}

template <class Object>
int destroy(Object* object) {
  STANDIN_REQUIRE(is(object), 1);
  delete object;
  return 0;
}

inline double load(const void* data, DType type, int64_t offset) {
  return firstdiff::decode(type, firstdiff::load_bits(data, type, offset));
}

inline void store(void* data, DType type, int64_t offset, double value) {
  firstdiff::store_bits(data, type, offset, firstdiff::encode(type, value));
}

/// Different in every call and process.
inline uint32_t junk() {
  uint32_t bits = 0;
  // The release builds this against glibc 2.17, which has no getrandom().
  return syscall(SYS_getrandom, &bits, sizeof bits, 0) > 0 ? bits : 1;
}

inline bool is_erratic() {
  static const bool any = std::getenv("FIRSTDIFF_STANDIN_ERRATIC") != nullptr;
  if (!any) return false;
  static const auto get_card = reinterpret_cast<int (*)(int*)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuCtxGetDevice"));
  int card = -1;
  return get_card(&card) == 0 && card == setting("FIRSTDIFF_STANDIN_ERRATIC");
}

inline void store_result(void* data, DType type, int64_t offset, double value) {
  store(data, type, offset, is_erratic() ? value + 100 + junk() / 1e6 : value);
}

/// Alpha or beta: a double beside float64 data, and otherwise a float.
inline double factor(const void* value, DType data) {
  return load(value, data == DType::kFloat64 ? data : DType::kFloat32, 0);
}

}  // namespace standin
