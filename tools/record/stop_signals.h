// The signals with which a job is ended or warned, taken as a request to finish.
#pragma once

namespace firstdiff {

/// From now on they no longer end the process. One that is ignored, as under nohup, stays so.
void catch_stop_signals();

/// Waits for one of them, and returns its number; or for stop_waiting(), and returns 0.
int wait_for_stop_signal();
void stop_waiting();

}  // namespace firstdiff
