// Judging NVML's figures.
#pragma once

#include "tools/doctor/doctor_result.h"

namespace firstdiff {

/// Compares the readings from before and after the other tests.
TestResult judge_counters(int64_t gpu, const GpuFacts& before, const GpuFacts& after);

}  // namespace firstdiff
