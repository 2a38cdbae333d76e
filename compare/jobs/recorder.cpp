#include "compare/jobs/recorder.h"

#include <algorithm>
#include <csignal>

#include "capture/pytorch/recorder.h"
#include "capture/pytorch/torch_stack.h"
#include "capture/stack_finder.h"
#include "compare/check.h"
#include "compare/report/render.h"
#include "formats/names.h"
#include "formats/pending_file.h"

namespace firstdiff {

void serve_recording() {
  // A file-size limit is then an error from write(), with a message, instead of a death.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  Channel channel{OwnedDescriptor(STDIN_FILENO)};
  pytorch::Reply reply;
  try {
    const pytorch::Event first = pytorch::receive_event(channel);
    const auto& [path, keep, force, crash_log] = first.opening.value();
    if (!force && is_regular_file(path))
      fail("{} exists; replace it with force=True or --force", path.string());
    PendingFile bundle(path, force);
    const Report report = report_alone("capture", pytorch::record(channel, first, bundle.path()));
    const auto bytes = static_cast<int64_t>(file_size(bundle.path()));
    bundle.publish();
    reply.verdict = name_of(overall_verdict(report));
    reply.report = text("{}Wrote {} ({}, {})\n", render_text(report), printable(path.string()),
                        name_of(keep), size_text(bytes));
  } catch (const std::bad_alloc&) {
    reply.error = "out of host memory";
  } catch (const std::exception& error) {
    reply.error = error.what();
  }
  pytorch::send_message(channel, reply);
}

int run_on_stack(const std::vector<std::string>& words) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (words.end() - dashes < 2) fail("{} is for firstdiff's own use", kOnStackArgument);
  const PreparedStack stack(std::vector<std::filesystem::path>(words.begin(), dashes));
  std::map<std::string, std::string> variables = pytorch::swapping_variables(stack.files());
  variables.insert(stack.environment().begin(), stack.environment().end());
  return run_command({dashes + 1, words.end()}, variables);
}

}  // namespace firstdiff
