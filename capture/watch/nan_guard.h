// Checks each operator's results for a NaN or an infinity that its inputs did not have, and keeps
// the operands of the first that has one. On a GPU it waits for nothing.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/core/memory.h"
#include "kernels/cuda/gpu_kernels/guard_arguments.h"

namespace firstdiff::watch {

/// One call's operands. python/firstdiff/recording/watching/guard.py packs the two lists of words
/// from which it is read: what all calls of a signature share, and what is this call's own.
struct GuardRequest {
  GuardRequest(const int64_t* layout, const int64_t* memory);

  int64_t gpu = -1;
  void* stream = nullptr;
  int64_t lease = 0;          ///< What prepare() returned, or 0.
  int64_t reserve_bytes = 0;  ///< For all operands.
  int64_t early_bytes = 0;    ///< For the inputs that are overwritten, which come first there.
  GuardedCall call;
  std::vector<GuardedOperand> operands;
};

/// The memory that one call needs from prepare() to check(). Each stream has its own.
struct GuardLease {
  void* stream = nullptr;
  bool is_taken = false;
  Buffer early_copies;
  int64_t early_bytes = 0;
  bool has_copies = false;  ///< Otherwise only the kinds of the overwritten inputs are known.
  ValueKinds had = 0;       ///< On the CPU.
  Buffer scores;            ///< On a GPU, as is the table.
  Buffer table;
  int64_t table_bytes = 0;
};

/// The checks on one device.
class DeviceGuard {
 public:
  DeviceGuard() = default;
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  virtual ~DeviceGuard() = default;

  virtual void prepare(GuardRequest& request, GuardLease& lease) = 0;
  virtual void check(GuardRequest& request, GuardLease& lease) = 0;
  [[nodiscard]] virtual std::array<GuardCatch, 2> catches() const = 0;
  [[nodiscard]] virtual const MadeLog& made_log() const = 0;
  /// Waits for the checks that are under way, but not for the rest of the device.
  virtual void wait() {}
  /// Only after wait().
  virtual void rearm() = 0;

  std::vector<std::unique_ptr<GuardLease>> leases;
  /// Overwritten inputs of more bytes are not copied.
  int64_t early_limit = int64_t{128} << 20;
};

/// Points the overwritten inputs to their places in the lease, if it has copies of them.
void use_early_copies(GuardRequest& request, const GuardLease& lease);

/// Whether all inputs can still be read as they were.
inline bool has_all_inputs(const GuardRequest& request, const GuardLease& lease) {
  return request.early_bytes == 0 || lease.has_copies;
}

/// Any thread may call it.
class NanGuard {
 public:
  /// Call it before an operator that overwrites inputs. The request need not have outputs.
  int64_t prepare(GuardRequest request);
  /// Returns whether this call or an earlier one on its device has been caught.
  bool check(GuardRequest request);

  [[nodiscard]] bool has_catch();
  /// Waits for the checks that are under way, and returns the catches in the order of their calls.
  /// Their operands stay valid until rearm().
  std::vector<GuardCatch> catches();
  /// Does nothing, and returns false, if another thread has added to what catches() returned.
  bool rearm();
  /// What a recent call made, if catches() has been called since.
  ValueKinds made_by(int64_t serial);

  /// Frees the GPU memory that holds copies, and takes no more. Returns whether there was any.
  bool step_back();

  /// Frees all its memory. Later calls are not checked.
  void close();

 private:
  DeviceGuard& guard_for(int64_t gpu);

  std::vector<GuardCatch> finished_catches();

  size_t catches_taken_ = 0;
  bool is_closed_ = false;
  std::mutex mutex_;
  std::map<int64_t, std::unique_ptr<DeviceGuard>> guards_;
};

}  // namespace firstdiff::watch
