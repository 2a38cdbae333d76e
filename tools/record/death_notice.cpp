#include "tools/record/death_notice.h"

#include <poll.h>
#include <sys/socket.h>

namespace firstdiff {

DeathNotice::DeathNotice(OwnedDescriptor socket, std::function<void(Cause)> on_notice)
    : socket_(std::move(socket)), listener_([this, on_notice = std::move(on_notice)] {
        pollfd watched{.fd = socket_.get(), .events = POLLIN, .revents = 0};
        while (poll(&watched, 1, -1) < 0) {
        }
        if (cause() != Cause::kNone) on_notice(cause());
      }) {}

DeathNotice::~DeathNotice() {
  shutdown(socket_.get(), SHUT_RDWR);
  listener_.join();
}

DeathNotice::Cause DeathNotice::cause() const {
  // Only peek: reading would free the socket's buffer, and let the script finish dying.
  char first = 0;
  if (recv(socket_.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1) return Cause::kNone;
  return first == 'F' ? Cause::kCrash : Cause::kSigterm;  // "Fatal Python error", or "Stack".
}

}  // namespace firstdiff
