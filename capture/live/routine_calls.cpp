#include "capture/live/routine_calls.h"

#include <algorithm>

namespace firstdiff::live {
namespace {

/// Beside the work on larger operands, waiting for an operator costs little.
constexpr int64_t kMostBytes = Backlog::kRingBytes / 4;

/// Whether they are small, all on one device and stream, and hold the inputs.
bool can_copy(const BegunCall& call) {
  int64_t bytes = 0;
  for (const LiveStorage& storage : call.storages) {
    const LiveStorage& first = call.storages.front();
    if (storage.gpu != first.gpu || (storage.address == nullptr && storage.bytes > 0)) return false;
    bytes += storage.bytes;
  }
  return !call.storages.empty() && bytes <= kMostBytes &&
         std::ranges::all_of(call.begin->inputs, [&](const Tensor& view) {
           return byte_range(view).second <= call.storages.at(view.storage).bytes;
         });
}

void record(Recorder& recorder, BegunCall begun, const End& end,
            std::vector<LiveStorage> storages_after, const std::vector<TakenTensor>& taken_before,
            const Backlog::Setting& setting) {
  for (auto* storages : {&begun.storages, &storages_after}) {
    for (LiveStorage& storage : *storages) storage.stream = setting.stream;
  }
  OperatorCall call(*begun.begin, parse_naming(begun.naming), begun.storages);
  Notes notes;
  call.end(end, storages_after, notes);
  call.summaries_before.complete_with(call.summaries_after);
  call.before.take_digests(call.summaries_before);
  call.summarize_results();
  call.judge_translated(true, notes);
  call.conclude(setting.has_changed);
  setting.wait_for_turn();
  recorder.add_taken(taken_before);
  recorder.add_notes(notes);
  recorder.adopt(call);
  --recorder.shared_memory().unsent_calls();
}

}  // namespace

bool RoutineCalls::has_backlog_on(int64_t gpu) {
  if (std::exchange(may_allocate_, false)) {
    try {
      backlog_.emplace(gpu);
    } catch (const OutOfMemory&) {
      return false;
    } catch (const StackUnavailable&) {
      return false;
    }
  }
  return backlog_ && backlog_->gpu() == gpu;
}

bool RoutineCalls::begin(BegunCall call) {
  if (!can_copy(call) || !has_backlog_on(call.storages[0].gpu)) return false;
  Backlog& backlog = backlog_.value();
  backlog.prepare_job();
  originals_ = call.storages;
  if (!std::ranges::all_of(call.storages, [&](LiveStorage& it) { return backlog.copy(it); }))
    return false;
  backlog.flush(call.storages[0].stream);
  copied_ = std::move(call);
  return true;
}

bool RoutineCalls::end(const std::shared_ptr<const End>& end,
                       std::span<const LiveStorage> storages) {
  if (!copied_) return false;
  Backlog& backlog = backlog_.value();
  void* stream = copied_->storages[0].stream;
  std::vector<LiveStorage> after(storages.begin(), storages.end());
  for (const OutputView& output : end->outputs) {
    LiveStorage& storage = after.at(output.view.storage);
    if (storage.address != storages[output.view.storage].address)
      continue;  // It holds an earlier output too.
    if (storage.gpu != backlog.gpu() || storage.bytes > kMostBytes || !backlog.copy(storage))
      return false;
  }
  for (int64_t i = 0; i < std::ssize(originals_); ++i) {
    const auto is_here = [&](const Tensor& view) { return view.storage == i; };
    if (std::ranges::none_of(copied_->begin->written, is_here))
      backlog.compare(copied_->storages[i], originals_[i]);
  }
  ++recorder_.shared_memory().unsent_calls();
  backlog.add(stream, [this, begun = std::move(*copied_), end, after = std::move(after),
                       taken = std::exchange(taken_, {})](const Backlog::Setting& setting) {
    record(recorder_, begun, *end, after, taken, setting);
  });
  copied_.reset();
  return true;
}

void RoutineCalls::add_taken(const std::vector<TakenTensor>& taken) {
  taken_.insert(taken_.end(), taken.begin(), taken.end());
}

std::optional<BegunCall> RoutineCalls::catch_up() {
  std::optional<BegunCall> begun = std::exchange(copied_, std::nullopt);
  if (backlog_) backlog_->wait();
  recorder_.add_taken(std::exchange(taken_, {}));
  return begun;
}

std::optional<BegunCall> RoutineCalls::step_back() {
  std::optional<BegunCall> begun = catch_up();
  if (begun) begun->storages = originals_;
  may_allocate_ = false;
  backlog_.reset();
  return begun;
}

}  // namespace firstdiff::live
