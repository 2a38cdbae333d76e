#include "capture/watch/nan_guard.h"

#include <algorithm>
#include <bit>

#include "capture/watch/device_guards.h"
#include "formats/core/tensor.h"

namespace firstdiff::watch {
namespace {

/// Returns its position, counted from 1.
int64_t free_lease(DeviceGuard& guard, void* stream) {
  auto& leases = guard.leases;
  const auto found = std::ranges::find_if(
      leases, [&](const auto& lease) { return !lease->is_taken && lease->stream == stream; });
  if (found != leases.end()) return found - leases.begin() + 1;
  leases.push_back(std::make_unique<GuardLease>(GuardLease{stream}));
  return std::ssize(leases);
}

}  // namespace

GuardRequest::GuardRequest(const int64_t* layout, const int64_t* memory)
    : gpu(layout[0]),
      stream(std::bit_cast<void*>(memory[0])),
      lease(memory[1]),
      reserve_bytes(layout[1]),
      early_bytes(layout[2]),
      call{.serial = memory[2],
           .inputs = static_cast<int32_t>(layout[3]),
           .operands = static_cast<int32_t>(layout[4]),
           .asked_for = static_cast<ValueKinds>(memory[3]),
           .ignored = static_cast<ValueKinds>(memory[4]),
           .spreads = layout[5] != 0},
      operands(static_cast<size_t>(call.operands)) {
  layout += 6;
  memory += 5;
  for (GuardedOperand& operand : operands) {
    View& view = operand.view;
    operand.reserve_at = *layout++ + *memory % kAlignment;
    operand.is_overwritten = *layout++ != 0;
    view.data = std::bit_cast<void*>(*memory++);
    view.dtype = static_cast<DType>(*layout++);
    view.rank = static_cast<int32_t>(*layout++);
    for (int axis = 0; axis < view.rank; ++axis) {
      view.shape.at(axis) = *layout++;
      view.strides.at(axis) = *layout++;
    }
    operand.bytes = *layout++;
    // PyTorch has tensors of zeros that take no memory.
    if (view.data == nullptr) view.shape[0] = operand.bytes = 0;
  }
}

void use_early_copies(GuardRequest& request, const GuardLease& lease) {
  for (GuardedOperand& operand : request.operands) {
    if (operand.is_overwritten && lease.has_copies)
      operand.early_copy = lease.early_copies.get() + operand.reserve_at;
  }
}

DeviceGuard& NanGuard::guard_for(int64_t gpu) {
  const auto found = guards_.find(gpu);
  if (found != guards_.end()) return *found->second;
  return *guards_.emplace(gpu, gpu < 0 ? make_host_guard() : make_gpu_guard(gpu)).first->second;
}

int64_t NanGuard::prepare(GuardRequest request) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return 0;
  DeviceGuard& guard = guard_for(request.gpu);
  const int64_t number = free_lease(guard, request.stream);
  GuardLease& lease = *guard.leases[number - 1];
  guard.prepare(request, lease);
  lease.is_taken = true;
  return number;
}

bool NanGuard::check(GuardRequest request) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return false;
  DeviceGuard& guard = guard_for(request.gpu);
  GuardLease& lease = *guard.leases.at(
      (request.lease != 0 ? request.lease : free_lease(guard, request.stream)) - 1);
  lease.is_taken = false;
  if (request.call.operands > request.call.inputs) guard.check(request, lease);
  return std::ranges::any_of(guard.catches(), &GuardCatch::serial);
}

bool NanGuard::has_catch() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(guards_, [](const auto& entry) {
    return std::ranges::any_of(entry.second->catches(), &GuardCatch::serial);
  });
}

std::vector<GuardCatch> NanGuard::finished_catches() {
  std::vector<GuardCatch> all;
  for (const auto& [gpu, guard] : guards_) {
    guard->wait();
    std::ranges::copy_if(guard->catches(), std::back_inserter(all), &GuardCatch::serial);
  }
  std::ranges::sort(all, {}, &GuardCatch::serial);
  return all;
}

std::vector<GuardCatch> NanGuard::catches() {
  const std::lock_guard lock(mutex_);
  std::vector<GuardCatch> all = finished_catches();
  catches_taken_ = all.size();
  return all;
}

bool NanGuard::rearm() {
  const std::lock_guard lock(mutex_);
  if (finished_catches().size() != catches_taken_) return false;
  for (const auto& [gpu, guard] : guards_) guard->rearm();
  catches_taken_ = 0;
  return true;
}

ValueKinds NanGuard::made_by(int64_t serial) {
  const std::lock_guard lock(mutex_);
  for (const auto& [gpu, guard] : guards_) {
    const int64_t entry = guard->made_log().at(serial % kMadeLogSize);
    const auto made = static_cast<ValueKinds>(entry) & kHasNonfinite;
    if (entry == made_log_entry(serial, made)) return made;
  }
  return 0;
}

void NanGuard::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  finished_catches();
  guards_.clear();
}

bool NanGuard::step_back() {
  const std::lock_guard lock(mutex_);
  bool freed = false;
  for (const auto& [gpu, guard] : guards_) {
    if (gpu < 0) continue;
    guard->wait();
    guard->early_limit = 0;
    for (const auto& lease : guard->leases) {
      freed |= lease->early_bytes > 0;
      lease->early_copies.reset();
      lease->early_bytes = 0;
      lease->has_copies = false;
    }
  }
  return freed;
}

}  // namespace firstdiff::watch
