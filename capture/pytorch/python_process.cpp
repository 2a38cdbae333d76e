#include "capture/pytorch/python_process.h"

namespace firstdiff::pytorch {

PythonProcess::PythonProcess(const std::string& python,
                             const std::map<std::string, std::string>& environment) {
  const std::map<std::string, std::string> sources = embedded_python();
  try {
    // The current folder may be a stranger's download, so nothing is imported from it.
    const std::string code =
        "import sys; sys.path = [p for p in sys.path if p]; exec(sys.argv.pop())";
    process_.emplace(python,
                     std::vector<std::string>{python, "-c", code, sources.at("bootstrap.py")},
                     environment);
  } catch (const Error& error) {
    throw StackUnavailable(error.what());
  }
  try {
    send_message(channel(), sources);
    const Event hello = receive_event(channel());
    if (!hello.refusal.empty())
      fail<StackUnavailable>("{} cannot import PyTorch: {}", python, hello.refusal);
    gpus_ = hello.gpus;
  } catch (const Hangup&) {
    fail<StackUnavailable>("{} {} before it had imported PyTorch; is it Python 3.7 or later?",
                           python, end_text(process_->wait()));
  }
}

std::string PythonProcess::explain_end() { return "PyTorch " + end_text(process_->wait()); }

}  // namespace firstdiff::pytorch
