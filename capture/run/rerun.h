// Running a layer again on the same operands, at the same addresses.
#pragma once

#include <functional>
#include <vector>

#include "capture/worker/progress.h"
#include "kernels/core/backend.h"
#include "kernels/core/device.h"
#include "kernels/reference/element_verdict.h"

namespace firstdiff {

/// The referee's finding, or for an opaque layer the back end's own if it has one.
Finding judge_run(Backend& backend, const Call& call, Method method);

class Rerun {
 public:
  /// `call` has run once, and `preserved` has its inputs as they were before.
  Rerun(Backend& backend, const Call& call, const Call& preserved,
        std::function<void(Phase)> enter);

  /// Marks the outputs, restores the inputs that they overwrote, and runs. Returns the digests of
  /// each output that is not undefined.
  std::vector<std::vector<uint64_t>> run(const Tuning& tuning, const Permissions& permissions,
                                         uint8_t marker = kMarkerByte);

  [[nodiscard]] const Call& call() const { return call_; }

  Finding judge();

  /// Puts the first run's outputs back.
  void restore();

 private:
  Backend& backend_;
  const Call& call_;
  const Call& preserved_;
  std::function<void(Phase)> enter_;
  std::vector<Buffer> saved_;
  Launch launch_;
};

/// Runs until there have been `runs` in all. Returns the first run's finding, made `unstable` if
/// the runs differ by more than rounding.
Finding with_repeats(Rerun& rerun, const Tuning& tuning, int64_t runs,
                     const std::vector<std::vector<uint64_t>>& first_digests, Finding first);

}  // namespace firstdiff
