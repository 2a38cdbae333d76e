#include "capture/pytorch/python_process.h"

#include "capture/stacks/python_start.h"

namespace firstdiff::pytorch {

PythonProcess::PythonProcess(const std::string& python,
                             const std::map<std::string, std::string>& environment) {
  const std::map<std::string, std::string> sources = embedded_python();
  try {
    PythonStart start = python_start(python, "exec(sys.argv.pop())");
    start.words.push_back(sources.at("bootstrap.py"));
    start.environment.insert(environment.begin(), environment.end());
    process_.emplace(python, start.words, start.environment);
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
                           python, own_end());
  }
}

std::string PythonProcess::explain_end() { return "PyTorch " + own_end(); }

std::string PythonProcess::own_end() {
  const int status = process_->wait();
  if (was_ended_from_outside(status)) fail<Stopped>("PyTorch {}", end_text(status));
  return end_text(status);
}

}  // namespace firstdiff::pytorch
