#include "capture/pytorch/python_process.h"

#include <sys/socket.h>

#include <array>
#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "capture/pytorch/shared_slots.h"
#include "capture/stacks/python_start.h"

namespace firstdiff::pytorch {
namespace {

/// Makes a channel, and returns its other end.
OwnedDescriptor connect_channel(std::optional<Channel>& channel) {
  auto [ours, theirs] = socket_pair();
  channel.emplace(std::move(ours));
  return std::move(theirs);
}

bool send_descriptors(int socket, char letter, const std::array<int, 3>& descriptors) {
  iovec data{&letter, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(descriptors))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(sizeof(descriptors));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof(descriptors));
  return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

}  // namespace

OwnedDescriptor inheritable(const OwnedDescriptor& descriptor) {
  constexpr int kLowest = 10;  // A child's channel and a shell's redirections take lower numbers.
  OwnedDescriptor copy(fcntl(descriptor.get(), F_DUPFD, kLowest));
  if (!copy.is_open()) fail("cannot start a Python: {}", system_error_text(errno));
  return copy;
}

PythonProcess::PythonProcess(const std::string& python,
                             const std::map<std::string, std::string>& environment,
                             std::optional<int> requests) {
  const std::map<std::string, std::string> sources = embedded_python();
  if (!requests) slots_file_ = SharedSlots::new_file();
  try {
    const OwnedDescriptor slots = requests ? OwnedDescriptor() : inheritable(slots_file_);
    PythonStart start = python_start(python, "exec(sys.argv.pop())");
    start.words.insert(start.words.end(), {requests ? "forks" : "calls",
                                           std::to_string(requests.value_or(slots.get())),
                                           sources.at("bootstrap.py")});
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

std::unique_ptr<PythonProcess> PythonProcess::forked(int server, bool small, Notes& notes) {
  std::unique_ptr<PythonProcess> python(new PythonProcess);
  python->slots_file_ = SharedSlots::new_file();
  {
    const OwnedDescriptor for_fork = connect_channel(python->fork_);
    const OwnedDescriptor for_server = connect_channel(python->server_);
    if (!send_descriptors(server, small ? 's' : 'l',
                          {for_server.get(), for_fork.get(), python->slots_file_.get()}))
      return nullptr;
  }
  try {
    const std::string note = receive_json(*python->server_).at("note");
    python->gpus_ = receive_event(python->channel()).gpus;
    if (!note.empty()) notes.emplace_back(note);
    return python;
  } catch (const Hangup&) {
    return nullptr;
  }
}

std::string PythonProcess::explain_end() { return "PyTorch " + own_end(); }

int PythonProcess::wait() {
  if (process_) return process_->wait();
  try {
    return receive_json(*server_).at("status");
  } catch (const Hangup&) {
    return -SIGKILL;  // That is what a fork gets when its server dies.
  }
}

std::string PythonProcess::own_end() {
  const int status = wait();
  if (was_ended_from_outside(status)) fail<Stopped>("PyTorch {}", end_text(status));
  return end_text(status);
}

}  // namespace firstdiff::pytorch
