// What the results of `doctor` say, taken together.
#pragma once

#include "tools/doctor/doctor_result.h"

namespace firstdiff {

/// Merges a round's result into those of earlier rounds, and keeps the gravest.
void add_round(std::vector<TestResult>& tests, TestResult result);

/// Sets each failed test's suspect, the verdict, the findings and the advice.
void conclude(DoctorResult& result);

/// "cuda:0", "cuda:0 to cuda:1", or nothing.
std::string place_of_test(const TestResult& test);

}  // namespace firstdiff
