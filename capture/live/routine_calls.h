// Records routine calls from copies of their operands, so that the program need not wait for them.
// python/firstdiff/recording/stream/routines.py decides which calls are routine.
#pragma once

#include <memory>
#include <optional>

#include "capture/live/backlog.h"
#include "capture/live/recorder.h"

namespace firstdiff::live {

/// A call whose operator has not ended.
struct BegunCall {
  std::shared_ptr<const Begin> begin;
  std::string naming;
  std::vector<LiveStorage> storages;
};

/// Until catch_up() returns, other threads may be using the recorder.
class RoutineCalls {
 public:
  explicit RoutineCalls(Recorder& recorder) : recorder_(recorder) {}

  /// Returns whether it has taken the call on, and copied its operands.
  bool begin(BegunCall call);
  /// Returns whether it has copied the results too, and will record the call.
  bool end(const std::shared_ptr<const End>& end, std::span<const LiveStorage> storages);
  /// Forgets a call that has only begun.
  void drop_call() { copied_.reset(); }

  /// Has them recorded after the calls that have ended, and does not wait for those.
  void add_taken(const std::vector<TakenTensor>& taken);

  /// Waits for all calls that have ended. One that has only begun is given back with its copies,
  /// which last until the next begin().
  std::optional<BegunCall> catch_up();

  /// The same, but it then frees its memory for good, and gives the call back without copies.
  std::optional<BegunCall> step_back();
  [[nodiscard]] bool has_memory() const { return backlog_.has_value(); }

 private:
  bool has_backlog_on(int64_t gpu);

  Recorder& recorder_;
  std::optional<BegunCall> copied_;
  std::vector<LiveStorage> originals_;  ///< Of `copied_`.
  std::vector<TakenTensor> taken_;      ///< Since the last call that has ended.
  bool may_allocate_ = true;
  std::optional<Backlog> backlog_;
};

}  // namespace firstdiff::live
