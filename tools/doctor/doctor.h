// `doctor`, in the supervisor. Each test has a worker of its own, so a hang costs only that test.
#pragma once

#include "capture/worker/supervisor.h"
#include "tools/doctor/doctor_result.h"

namespace firstdiff {

struct DoctorOptions {
  std::vector<int64_t> gpus;      ///< Empty for all.
  std::optional<double> minutes;  ///< For each GPU. Without it there is one round.
  std::vector<std::string> only;  ///< Groups and models; empty for all.
  std::vector<std::filesystem::path> probes;
};

DoctorResult run_doctor(const DoctorOptions& options, const Supervision& supervision);

}  // namespace firstdiff
