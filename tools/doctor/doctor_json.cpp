// These keys are a contract: add to them, but never rename or remove one.
#include "base/enum_names.h"
#include "compare/report/json_parts.h"
#include "tools/doctor/doctor_report.h"

namespace firstdiff {
namespace {

Object gpu_or_null(const std::optional<int64_t>& gpu) {
  return gpu ? Object(text("cuda:{}", *gpu)) : Object();
}

Object test_json(const TestResult& test) {
  return {{"group", name_of(test.group)},
          {"name", test.name},
          {"device", gpu_or_null(test.gpu)},
          {"peer", gpu_or_null(test.peer)},
          {"result", name_of(test.health)},
          {"verdict", test.health == Health::kFailed ? Object(name_of(test.fault)) : Object()},
          {"suspect", test.suspect ? Object(name_of(*test.suspect)) : Object()},
          {"detail", test.detail},
          {"diagnosis", test.diagnosis},
          {"multiprocessors", test.multiprocessors},
          {"rounds", test.rounds},
          {"failed_rounds", test.failed_rounds}};
}

}  // namespace

std::string render_doctor_json(const DoctorResult& result) {
  Object gpus = Object::array();
  for (const auto& [gpu, facts] : result.gpus) {
    gpus.push_back({{"device", gpu_or_null(gpu)},
                    {"name", facts.name},
                    {"compute_capability", facts.capability},
                    {"multiprocessors", facts.multiprocessors},
                    {"pci_address", word_or_null(facts.address)},
                    {"driver", word_or_null(facts.driver)},
                    {"counters", facts.figures}});
  }
  Object left_out = Object::array();
  for (const int64_t gpu : result.left_out) left_out.push_back(gpu_or_null(gpu));
  Object tests = Object::array();
  for (const TestResult& test : result.tests) tests.push_back(test_json(test));
  return dumped({{"schema", kSchema},
                 {"command", "doctor"},
                 {"verdict", name_of(result.verdict)},
                 {"hardware", name_of(result.hardware)},
                 {"findings", result.findings},
                 {"advice", result.advice},
                 {"only", result.only},
                 {"seconds", result.seconds},
                 {"gpus", gpus},
                 {"left_out", left_out},
                 {"libraries", libraries_json(result.libraries)},
                 {"tests", tests}});
}

}  // namespace firstdiff
