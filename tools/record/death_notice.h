// Notice from a recorded script that a signal is ending it (death_notice.py in python/).
#pragma once

#include <functional>
#include <thread>

#include "base/descriptor.h"

namespace firstdiff {

/// The dying script is held up for as long as this object exists.
class DeathNotice {
 public:
  enum class Cause { kNone, kCrash, kSigterm };

  /// Calls `on_notice` on another thread, once cause() has its answer.
  DeathNotice(OwnedDescriptor socket, std::function<void(Cause)> on_notice);
  DeathNotice(const DeathNotice&) = delete;
  DeathNotice& operator=(const DeathNotice&) = delete;
  ~DeathNotice();

  [[nodiscard]] Cause cause() const;

 private:
  OwnedDescriptor socket_;
  std::thread listener_;
};

}  // namespace firstdiff
