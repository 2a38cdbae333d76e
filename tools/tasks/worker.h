// The worker's side: it alone parses files and loads libraries.
#pragma once

#include <functional>
#include <memory>

#include "capture/run/backend_choice.h"
#include "capture/worker/worker_process.h"

namespace firstdiff {

/// Does the one job that the supervisor sends. Tests pass an opener that puts faults beneath it.
void serve(Channel channel, const BackendOpener& open = open_backend);

}  // namespace firstdiff
