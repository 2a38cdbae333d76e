// The signals with which a scheduler ends or warns a process. They are taken as a request to stop.
#pragma once

namespace firstdiff {

/// From now on these signals do not end the process. An ignored one, as under nohup, stays ignored.
void catch_stop_signals();

/// Returns the number of the first such signal, or 0 if stop_waiting() is called first.
int wait_for_stop_signal();
void stop_waiting();

}  // namespace firstdiff
