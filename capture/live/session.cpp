#include "capture/live/session.h"

#include "capture/live/guest.h"
#include "capture/pytorch/growing_bundle.h"

namespace firstdiff::live {
namespace {

/// Only one may exist in a process, so sessions within each other share it.
std::shared_ptr<Spill> shared_spill(const std::filesystem::path& bundle) {
  static std::weak_ptr<Spill> present;
  std::shared_ptr<Spill> spill = present.lock();
  // NOLINTNEXTLINE(modernize-make-shared): a Spill cannot be moved.
  if (!spill) present = spill = std::shared_ptr<Spill>(new Spill(pytorch::spill_for(bundle)));
  return spill;
}

}  // namespace

Session::Session(const RecorderOptions& options) : spill_(shared_spill(options.path)) {
  if (options.socket >= 0) routine_.emplace(recorder_.emplace(options));
}

void Session::catch_up() {
  if (!routine_) return;
  if (const std::optional<BegunCall> begun = routine_->catch_up()) start(*begun);
}

Recorder& Session::recorder() {
  if (!recorder_) fail("this session records nothing");
  catch_up();
  return *recorder_;
}

OperatorCall& Session::current() {
  catch_up();
  if (!call_) fail("no operator has begun");
  return *call_;
}

void Session::begin(const std::string& json, std::string_view naming,
                    std::span<const LiveStorage> storages) {
  drop_call();
  catch_up();
  start({descriptions_.begin(json), std::string(naming), {storages.begin(), storages.end()}});
}

bool Session::begin_routine(const std::string& json, std::string_view naming,
                            std::span<const LiveStorage> storages) {
  drop_call();
  return routine_ &&
         routine_->begin(
             {descriptions_.begin(json), std::string(naming), {storages.begin(), storages.end()}});
}

void Session::start(const BegunCall& begun) {
  call_ = std::make_unique<OperatorCall>(*begun.begin, parse_naming(begun.naming), begun.storages);
  recorder_ ? recorder_->begin(*call_) : call_->before.take_digests(call_->summaries_before);
}

bool Session::hand_over(const std::string& json, std::span<const LiveStorage> storages) {
  return routine_ && routine_->end(descriptions_.end(json), storages);
}

void Session::look(const std::string& json, std::string_view naming,
                   std::span<const LiveStorage> storages) {
  OperatorCall reader(*descriptions_.begin(json), parse_naming(naming), storages);
  recorder().look_at(reader);
}

bool Session::end(const std::string& json, std::span<const LiveStorage> storages) {
  OperatorCall& call = current();
  Notes notes;
  call.end(*descriptions_.end(json), storages, notes);
  recorder_ ? recorder_->add_results(call) : call.summarize_results();
  if (call.layer.op != kOpaque) call.judge_translated(recorder_.has_value(), notes);
  if (recorder_) recorder_->add_notes(notes);
  return call.layer.op == kOpaque;
}

void Session::start_reference(OwnedDescriptor socket) {
  reference_ =
      std::async(std::launch::async, [&call = current(), own = std::move(socket)]() mutable {
        const GuestScope scope;
        Channel channel(std::move(own));
        call.judge_opaque(channel);
      });
}

Session::Outcome Session::finish() {
  OperatorCall& call = current();
  if (reference_.valid()) reference_.get();
  call.conclude();
  Outcome outcome{call.record.finding.verdict, call.record.nonfinite.has_value(),
                  call.record.finding.note};
  if (!recorder_) return outcome;
  recorder_->finish(call);
  drop_call();
  return outcome;
}

void Session::adopt(Session& judge) {
  recorder().adopt(judge.current());
  judge.drop_call();
}

void Session::take(const Notice& notice) {
  if (notice.failure) {
    if (recorder_) recorder_->fail(current(), *notice.failure);
    return drop_call();
  }
  if (!notice.taken.empty()) return routine_.value().add_taken(notice.taken);
  recorder().take(notice);
}

bool Session::step_back() {
  if (!routine_ || !routine_->has_memory()) return false;
  if (const std::optional<BegunCall> begun = routine_->step_back()) start(*begun);
  return true;
}

void Session::drop_call() {
  if (routine_) routine_->drop_call();
  reference_ = {};
  call_.reset();
}

}  // namespace firstdiff::live
