// What the results of `doctor` say, taken together.
#pragma once

#include "tools/doctor/doctor_result.h"

namespace firstdiff {

/// Adds a round's result to those of earlier rounds. The gravest stands.
void add_round(std::vector<TestResult>& tests, TestResult result);

/// Sets each failed test's suspect, the verdict, the findings and the advice.
void conclude(DoctorResult& outcome);

/// "cuda:0", "cuda:0 to cuda:1", or nothing.
std::string place_of_test(const TestResult& test);

}  // namespace firstdiff
