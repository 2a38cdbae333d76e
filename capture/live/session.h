// The calls of one `record` or `watch` block, one at a time.
#pragma once

#include <future>
#include <memory>
#include <mutex>

#include "capture/live/recorder.h"
#include "capture/live/routine_calls.h"
#include "kernels/cpu/spill.h"

namespace firstdiff::live {

/// With a recorder every call becomes a layer. Without one, calls are only judged, and the last can
/// be handed to another session that has one.
class Session {
 public:
  /// A socket of -1 means that there is no recorder.
  explicit Session(const RecorderOptions& options);

  /// It waits for the routine calls first.
  Recorder& recorder();

  void begin(const std::string& json, std::string_view naming,
             std::span<const LiveStorage> storages);
  /// The "inputs" of the JSON are the memory to look at.
  void look(const std::string& json, std::string_view naming,
            std::span<const LiveStorage> storages);

  /// In place of begin(), for a call whose like has been translated. If it returns false it has
  /// done nothing.
  bool begin_routine(const std::string& json, std::string_view naming,
                     std::span<const LiveStorage> storages);
  /// After that, in place of end() and finish(), unless it returns false. The operator need not
  /// have finished on its GPU.
  bool hand_over(const std::string& json, std::span<const LiveStorage> storages);

  /// Between begin() and end(), once the call has finished.
  std::vector<bool> changed_inputs() { return current().changed_inputs(); }

  /// Returns whether the call is opaque, in which case start_reference() comes next.
  bool end(const std::string& json, std::span<const LiveStorage> storages);
  /// Serves Python's reference on a thread of its own, through this socket.
  void start_reference(OwnedDescriptor socket);

  struct Outcome {
    Verdict verdict = Verdict::kIncomplete;
    bool has_nonfinite = false;  ///< It made a NaN or an infinity.
    std::string note;
  };
  /// The last step of a call. A session without a recorder holds it until drop_call().
  Outcome finish();

  /// Records the call that `judge` holds, whose operands must still be as they were.
  void adopt(Session& judge);

  void take(const Notice& notice);
  /// Frees the copies of the last call's operands.
  void drop_call();

  /// As SharedMemory::wait_for_unsent_calls().
  void wait_before_exit() { recorder_.value().shared_memory().wait_for_unsent_calls(); }

  /// Gives the memory for routine calls to the program. Returns whether there was any.
  bool step_back();

 private:
  void start(const BegunCall& begun);
  void catch_up();
  OperatorCall& current();

  std::shared_ptr<Spill> spill_;
  Descriptions descriptions_;
  std::optional<Recorder> recorder_;
  std::optional<RoutineCalls> routine_;
  std::unique_ptr<OperatorCall> call_;
  std::future<void> reference_;
};

}  // namespace firstdiff::live
