// The C interface of libfirstdiff_core.so, which python/firstdiff/core/library.py loads into the
// user's process. No exception leaves it: a function returns a negative status instead.
#include <algorithm>
#include <mutex>

#include "base/enum_names.h"
#include "base/profile.h"
#include "capture/live/guest.h"
#include "capture/live/session.h"
#include "capture/watch/nan_guard.h"
#include "kernels/cpu/blas_threads.h"

namespace firstdiff {
namespace {

constexpr int64_t kFailed = -1;
constexpr int64_t kWriterHasGone = -2;
constexpr int64_t kUnsupported = -3;

thread_local std::string last_text;

template <class Work>
int64_t status_of(const Work& work) {
  try {
    const live::GuestScope scope;
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      return 0;
    } else {
      return static_cast<int64_t>(work());
    }
  } catch (const pytorch::Hangup&) {
    return kWriterHasGone;
  } catch (const Unsupported& error) {
    last_text = error.what();
    return kUnsupported;
  } catch (const std::bad_alloc&) {
    last_text = "out of host memory";
  } catch (const std::exception& error) {
    last_text = error.what();
  }
  return kFailed;
}

/// Sessions share the GPUs' devices, which serve one thread at a time.
template <class Work>
int64_t status_in_turn(const Work& work) {
  static std::mutex turn;
  const std::lock_guard lock(turn);
  return status_of(work);
}

using live::Session;
using watch::NanGuard;

std::span<const live::LiveStorage> storages_of(const void* storages, int64_t count) {
  return {static_cast<const live::LiveStorage*>(storages), static_cast<size_t>(count)};
}

}  // namespace

extern "C" {

/// Call this first. It undoes what loading did to the environment.
void firstdiff_start() { unset_blas_threads(); }

/// The message of this thread's last failure, or the note of its last finding.
const char* firstdiff_text() { return last_text.c_str(); }

/// A number that rises whenever the process loads a library.
int64_t firstdiff_load_count() { return static_cast<int64_t>(cuda::load_count()); }

int64_t firstdiff_dtype_number(const char* name) {
  const std::optional<DType> dtype = find_name<DType>(name);
  return dtype ? static_cast<int64_t>(*dtype) : kFailed;
}

int64_t firstdiff_open(const char* options, Session** session) {
  return status_in_turn([&] { *session = new Session(live::parse_recorder_options(options)); });
}

int64_t firstdiff_close(Session* session) {
  return status_in_turn([&] {
    delete session;
    live::empty_guest_caches();
    print_profile();
  });
}

int64_t firstdiff_shared_memory(Session* session) {
  return status_in_turn([&] { return session->recorder().shared_memory().descriptor(); });
}

int64_t firstdiff_begin(Session* session, const char* json, const char* naming, int64_t length,
                        const void* storages, int64_t count) {
  return status_in_turn([&] {
    const Timed timed("beginning operators");
    session->begin(json, {naming, static_cast<size_t>(length)}, storages_of(storages, count));
  });
}

int64_t firstdiff_begin_routine(Session* session, const char* json, const char* naming,
                                int64_t length, const void* storages, int64_t count) {
  return status_in_turn([&] {
    return session->begin_routine(json, {naming, static_cast<size_t>(length)},
                                  storages_of(storages, count));
  });
}

int64_t firstdiff_look(Session* session, const char* json, const char* naming, int64_t length,
                       const void* storages, int64_t count) {
  return status_in_turn([&] {
    session->look(json, {naming, static_cast<size_t>(length)}, storages_of(storages, count));
  });
}

/// Sets the flag of each input whose values have changed since the call began.
int64_t firstdiff_changed_inputs(Session* session, char* flags, int64_t count) {
  return status_in_turn([&] {
    const std::vector<bool> changed = session->changed_inputs();
    std::copy_n(changed.begin(), std::min(count, std::ssize(changed)), flags);
  });
}

int64_t firstdiff_hand_over(Session* session, const char* json, const void* storages,
                            int64_t count) {
  return status_in_turn([&] { return session->hand_over(json, storages_of(storages, count)); });
}

int64_t firstdiff_end(Session* session, const char* json, const void* storages, int64_t count) {
  return status_in_turn([&] {
    const Timed timed("ending operators");
    return session->end(json, storages_of(storages, count));
  });
}

int64_t firstdiff_start_reference(Session* session, int64_t socket) {
  return status_in_turn(
      [&] { session->start_reference(OwnedDescriptor(static_cast<int>(socket))); });
}

/// Returns twice the verdict's number, plus 1 if the call made a NaN or an infinity.
int64_t firstdiff_finish(Session* session) {
  return status_in_turn([&] {
    Session::Outcome outcome = session->finish();
    last_text = std::move(outcome.note);
    return 2 * static_cast<int64_t>(outcome.verdict) + (outcome.has_nonfinite ? 1 : 0);
  });
}

int64_t firstdiff_drop_call(Session* session) {
  return status_in_turn([&] { session->drop_call(); });
}

int64_t firstdiff_adopt(Session* session, Session* judge) {
  return status_in_turn([&] { session->adopt(*judge); });
}

int64_t firstdiff_notice(Session* session, const char* json) {
  return status_in_turn([&] { session->take(live::parse_notice(json)); });
}

int64_t firstdiff_wait_before_exit(Session* session) {
  return status_of([&] { session->wait_before_exit(); });
}

/// Returns 1 if any GPU memory was freed.
int64_t firstdiff_step_back(Session* session) {
  return status_in_turn([&] {
    const bool had_copies = session->step_back();
    return live::empty_guest_caches() || had_copies;
  });
}

int64_t firstdiff_guard_open(NanGuard** guard) {
  return status_of([&] { *guard = new NanGuard; });
}

/// The guard itself stays, since another thread may be about to call it.
int64_t firstdiff_guard_close(NanGuard* guard) {
  return status_of([&] {
    guard->close();
    live::empty_guest_caches();
  });
}

int64_t firstdiff_guard_prepare(NanGuard* guard, const int64_t* layout, const int64_t* memory) {
  return status_of([&] { return guard->prepare({layout, memory}); });
}

int64_t firstdiff_guard_check(NanGuard* guard, const int64_t* layout, const int64_t* memory) {
  return status_of([&] { return guard->check({layout, memory}); });
}

/// Writes up to `room` catches, and returns how many there are.
int64_t firstdiff_guard_catches(NanGuard* guard, GuardCatch* catches, int64_t room) {
  return status_of([&] {
    const std::vector<GuardCatch> all = guard->catches();
    std::copy_n(all.begin(), std::min(room, std::ssize(all)), catches);
    return all.size();
  });
}

int64_t firstdiff_guard_rearm(NanGuard* guard) {
  return status_of([&] { return guard->rearm(); });
}

int64_t firstdiff_guard_has_catch(NanGuard* guard) {
  return status_of([&] { return guard->has_catch(); });
}

int64_t firstdiff_guard_made_by(NanGuard* guard, int64_t serial) {
  return status_of([&] { return guard->made_by(serial); });
}

/// Returns 1 if any GPU memory was freed.
int64_t firstdiff_guard_step_back(NanGuard* guard) {
  return status_of([&] {
    const bool had_copies = guard->step_back();
    return live::empty_guest_caches() || had_copies;
  });
}

}  // extern "C"

}  // namespace firstdiff
