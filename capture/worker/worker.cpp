#include "capture/worker/worker.h"

#include <algorithm>

#include "base/profile.h"

namespace firstdiff {
namespace {

/// Converts the exception that is being handled.
Failure current_failure() {
  using enum Failure::Kind;
  try {
    throw;
  } catch (const OutOfMemory& error) {
    return {kOutOfMemory, error.what()};
  } catch (const std::bad_alloc&) {
    return {kOutOfMemory, "out of host memory"};
  } catch (const MixedLibraries& error) {
    return {kNoStack, {NoteKind::kMixedLibraries, error.what()}};
  } catch (const StackUnavailable& error) {
    return {kNoStack, error.what()};
  } catch (const Stopped& error) {
    return {kStopped, error.what()};
  } catch (const CorruptTransfer& error) {
    return {kDeviceFault, {NoteKind::kCorruptTransfer, error.what()}};
  } catch (const DeviceFault& error) {
    return {kDeviceFault, error.what()};
  } catch (const std::exception& error) {
    return {kBadInput, error.what()};
  }
}

}  // namespace

Backend& Worker::load_stack(
    const std::function<std::unique_ptr<Backend>(const BackendOpener&)>& choose) {
  send(Update::kStage, Stage{Stage::Kind::kLoadingStack});
  backend_ = choose(open_);
  loaded_ = backend_->describe();
  send(Update::kStack, loaded_);
  return *backend_;
}

void serve(Channel channel, std::span<const TaskEntry> tasks, const BackendOpener& open) {
  const std::optional<std::string> message = channel.receive();
  if (!message) return;
  BinaryReader request(*message);
  const auto header = request.next<RequestHeader>();
  const auto task = std::ranges::find(tasks, header.task, &TaskEntry::name);
  Worker worker(channel, {header.libraries}, open);
  std::string last;
  try {
    if (task == tasks.end()) fail("no tool lists the task '{}'", header.task);
    const Timed timed("the whole task");
    last = task->run(worker, request);
  } catch (const std::exception&) {
    last = to_bytes(Update::kFailure, current_failure());
  }
  print_profile();
  channel.send(last);
}

}  // namespace firstdiff
