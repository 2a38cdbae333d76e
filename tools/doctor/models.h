// The JSON models that `doctor` runs, and what their "doctor" key says (docs/reference/doctor.md).
#pragma once

#include <filesystem>

#include "compare/result/report.h"
#include "tools/doctor/doctor_result.h"

namespace firstdiff {

struct DoctorModel {
  std::string name;
  std::filesystem::path file;  ///< Empty for one that is built in.
  std::string contents;
  std::map<std::string, Shape> shapes;
  std::map<std::string, std::string> needs;  ///< The minimum versions, by component.
  std::string fault;                         ///< Empty for a sample.
  std::string advice;
  std::vector<std::string> controls;  ///< Layers that the fault does not affect.

  [[nodiscard]] TestGroup group() const {
    return fault.empty() ? TestGroup::kSamples : TestGroup::kProbes;
  }
};

/// The files of samples/*.json, by name.
std::map<std::string, std::string> embedded_samples();

/// The built-in models, followed by each file of `more` and the .json files in each folder.
std::vector<DoctorModel> doctor_models(const std::vector<std::filesystem::path>& more);

/// What the GPU or the libraries lack to run the model. Empty if nothing is lacking.
std::string unmet_need(const DoctorModel& model, const GpuFacts& gpu,
                       const StackDescription& libraries);

/// Sets the health and the description in `result` from a capture of the model.
void take_capture(TestResult& result, const DoctorModel& model, const Report& capture);

/// Adds what a replay of a failed capture shows.
void take_replay(TestResult& result, const Report& replay);

}  // namespace firstdiff
