// The CPU's operators have finished when they return, so each is checked at once.
#include "capture/watch/device_guards.h"
#include "kernels/cpu/host_memory.h"
#include "kernels/cpu/host_summary.h"

namespace firstdiff::watch {
namespace {

class HostGuard final : public DeviceGuard {
 public:
  void prepare(GuardRequest& request, GuardLease& lease) override {
    lease.has_copies = request.early_bytes <= early_limit;
    if (lease.has_copies && request.early_bytes > lease.early_bytes) {
      lease.early_copies = host_memory().allocate(request.early_bytes);
      lease.early_bytes = request.early_bytes;
    }
    use_early_copies(request, lease);
    lease.had = 0;
    for (const GuardedOperand& operand : request.operands) {
      if (operand.early_copy != nullptr) {
        host_memory().copy(operand.early_copy, operand.view.data, operand.bytes);
      } else if (operand.is_overwritten) {
        lease.had |= host_value_kinds(operand.view);
      }
    }
  }

  void check(GuardRequest& request, GuardLease& lease) override {
    const GuardedCall& call = request.call;
    const std::span operands(request.operands);
    ValueKinds made = 0;
    for (const GuardedOperand& output : operands.subspan(call.inputs))
      made |= host_value_kinds(output.view);
    made_log_->at(call.serial % kMadeLogSize) = made_log_entry(call.serial, made);
    if ((new_kinds(made, call.asked_for, call.spreads) & ~call.ignored) == 0) return;

    use_early_copies(request, lease);
    ValueKinds had = call.asked_for | (request.lease != 0 ? lease.had : 0);
    for (const GuardedOperand& input : operands.first(call.inputs)) {
      View view = input.view;
      if (input.is_overwritten) view.data = input.early_copy;
      if (view.data != nullptr) had |= host_value_kinds(view);
    }
    const ValueKinds news = new_kinds(made, had, call.spreads) & ~call.ignored;
    const int which = news == kHasNan ? kNanCatch : kInfinityCatch;
    if (news == 0 || catches_.at(which).serial != 0) return;
    if (has_all_inputs(request, lease)) {
      saved_.at(which) =
          saved_operands(request, [](std::byte* to, const void* from, int64_t bytes) {
            host_memory().copy(to, from, bytes);
          });
    }
    catches_.at(which) = {call.serial, news, had, saved_.at(which).get()};
  }

  [[nodiscard]] std::array<GuardCatch, 2> catches() const override { return catches_; }

  [[nodiscard]] const MadeLog& made_log() const override { return *made_log_; }

  void rearm() override {
    catches_ = {};
    saved_ = {};
  }

 private:
  std::array<GuardCatch, 2> catches_;
  std::array<Buffer, 2> saved_;
  std::unique_ptr<MadeLog> made_log_ = std::make_unique<MadeLog>();
};

}  // namespace

Buffer saved_operands(const GuardRequest& request,
                      const std::function<void(std::byte*, const void*, int64_t)>& copy) {
  Buffer saved = host_memory().allocate(request.reserve_bytes);
  for (const GuardedOperand& operand : request.operands) {
    copy(saved.get() + operand.reserve_at,
         operand.is_overwritten ? operand.early_copy : operand.view.data, operand.bytes);
  }
  return saved;
}

std::unique_ptr<DeviceGuard> make_host_guard() { return std::make_unique<HostGuard>(); }

}  // namespace firstdiff::watch
