#include "tools/record/recorder.h"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <future>
#include <iostream>

#include "base/anonymous.h"
#include "base/enum_names.h"
#include "base/pending_file.h"
#include "base/profile.h"
#include "capture/pytorch/growing_bundle.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/stacks/stack_finder.h"
#include "compare/replay/check.h"
#include "compare/report/render.h"
#include "compare/result/verdict.h"
#include "tools/record/death_notice.h"
#include "tools/record/stop_signals.h"

namespace firstdiff {
namespace {

std::string exception_text(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of host memory"
                                                                : error.what();
}

/// Makes Python's writes fail, after which it reads the last reply.
void stop_listening() { shutdown(STDIN_FILENO, SHUT_RD); }

/// Only one of the script's threads is held up, so the core can still send what it has judged.
void end_with_the_script(DeathNotice::Cause cause, pytorch::SharedMemory& shared) {
  shared.wait_for_unsent_calls();
  stop_listening();
  if (cause == DeathNotice::Cause::kSigterm) kill(getpid(), SIGTERM);
}

/// Receives on a thread of its own, so that a signal need not wait for a large tensor: SIGKILL may
/// follow within seconds. Whatever ends the recording, the layers before it are kept.
Recording record_while_possible(Channel& channel, const pytorch::Opening& opening,
                                const DeathNotice& notice, const std::filesystem::path& path) {
  const auto bundle = std::make_shared<pytorch::GrowingBundle>(path, opening);
  pytorch::send_message(channel, pytorch::Reply{});
  std::packaged_task<bool()> task([&, bundle] {
    return bundle->receive(channel, [&] { return notice.cause() == DeathNotice::Cause::kCrash; });
  });
  std::future<bool> closed = task.get_future();
  std::thread([work = std::move(task)]() mutable {
    work();
    work = {};
    stop_waiting();
  }).detach();

  const int signal = wait_for_stop_signal();
  stop_listening();
  std::string cause = signal == 0 ? "" : text("signal {} ({})", signal, strsignal(signal));
  if (closed.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    bundle->take_from_receiver();
    bundle->end_as_incomplete("the recording was ended by " + cause);
  } else {
    try {
      if (closed.get()) cause.clear();
    } catch (const std::exception& error) {
      cause = exception_text(error);
      bundle->end_as_incomplete("the recording could not go on");
    }
  }
  if (cause.empty()) return bundle->finish({});
  return bundle->finish({"the recording ended early: " + anonymous(cause)});
}

pytorch::Reply reply_for(Report& report, const pytorch::Opening& opening,
                         const std::string& written) {
  if (!opening.json.empty()) {
    try {
      PendingFile file(opening.json, true);
      std::ofstream stream(file.path());
      write_json(stream, report);
      if (!stream.flush()) fail("cannot write {}", opening.json.string());
      file.publish();
    } catch (const Error& error) {
      report.notes.emplace_back(error.what());
    }
  }
  return {
      .verdict = name_of(overall_verdict(report)),
      .report = (opening.command == "watch" ? render_findings_text(report) : render_text(report)) +
                written,
      .summary = render_summary_json(report)};
}

pytorch::Reply record_and_report(Channel& channel) {
  const pytorch::Event first = pytorch::receive_event(channel);
  const pytorch::Opening& opening = first.opening.value();
  pytorch::SharedMemory shared(OwnedDescriptor(dup(static_cast<int>(opening.shared_memory))));
  const DeathNotice notice(OwnedDescriptor(static_cast<int>(opening.death_notice)),
                           [&](DeathNotice::Cause cause) { end_with_the_script(cause, shared); });
  std::filesystem::path path = opening.path;
  if (!opening.force && is_regular_file(path))
    fail("{} exists; replace it with force=True or --force", path.string());
  PendingFile file(path, opening.force);
  const Recording recording = record_while_possible(channel, opening, notice, file.path());
  print_profile();
  const int64_t bytes = file.size();
  std::string misplaced;
  try {
    file.publish();
  } catch (const Error& error) {
    misplaced = text("the bundle is not where it was asked for: {}", error.what());
    path = file.rescue();
  }
  const std::string written = text("Wrote {} ({}, {})\n", printable(path.string()),
                                   name_of(opening.keep), size_text(bytes));
  if (notice.cause() != DeathNotice::Cause::kNone) {
    // The script will print nothing more, and whoever ends it may not wait for a report.
    if (!opening.is_provisional || !misplaced.empty()) std::cerr << written;
    return {.verdict = name_of(Verdict::kIncomplete), .report = written};
  }
  try {
    Report report = report_alone(opening.command, recording);
    // The bundle is not at the requested path, so the recording must not look like a success.
    report.finished = misplaced.empty();
    if (!report.finished) report.notes.push_back(misplaced);
    return reply_for(report, opening, written);
  } catch (const std::bad_alloc&) {
    return {.verdict = name_of(Verdict::kIncomplete),
            .report = "There is no memory for the report; 'firstdiff check' gives it.\n" + written};
  }
}

}  // namespace

void serve_recording() {
  catch_stop_signals();
  // A file-size limit is then an error from write(), with a message, instead of a death.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  Channel channel{OwnedDescriptor(STDIN_FILENO)};
  pytorch::Reply reply;
  try {
    reply = record_and_report(channel);
  } catch (const std::exception& error) {
    reply.error = exception_text(error);
  }
  pytorch::send_message(channel, reply);
  _exit(0);  // The receiving thread may still be blocked.
}

int run_on_stack(const std::vector<std::string>& words) {
  const auto dashes = std::ranges::find(words, "--");
  if (words.end() - dashes < 2) fail("{} is for firstdiff's own use", kOnStackArgument);
  const PreparedStack stack(std::vector<std::filesystem::path>(words.begin(), dashes));
  std::map<std::string, std::string> variables = pytorch::swapping_variables(stack.files());
  variables.insert(stack.environment().begin(), stack.environment().end());
  return run_command({dashes + 1, words.end()}, variables);
}

}  // namespace firstdiff
