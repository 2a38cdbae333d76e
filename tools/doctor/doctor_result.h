// The result of `doctor`, as plain data.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/core/findings.h"
#include "formats/core/stack.h"
#include "tools/stacks/gpu_list.h"

namespace firstdiff {

/// The groups are listed in the order in which they run.
enum class TestGroup {
  kLibraries,
  kCopies,
  kMemory,
  kArithmetic,
  kLinks,
  kSamples,
  kProbes,
  kCounters
};
constexpr auto enum_names(TestGroup /*tag*/) {
  return std::array{"libraries", "copies",  "memory", "arithmetic",
                    "links",     "samples", "probes", "counters"};
}

constexpr bool runs_model(TestGroup group) {
  return group == TestGroup::kSamples || group == TestGroup::kProbes;
}

/// In rising order of precedence. kAbsent: there is nothing of the kind to test.
enum class Health { kAbsent, kPassed, kWarning, kNotRun, kFailed };
constexpr auto enum_names(Health /*tag*/) {
  return std::array{"not_applicable", "passed", "warning", "not_run", "failed"};
}

enum class Suspect { kHardware, kLibrary, kUnknown };
constexpr auto enum_names(Suspect /*tag*/) { return std::array{"hardware", "library", "unknown"}; }

/// The names of the two tests of a link.
constexpr const char* kStagedCopy = "staged";
constexpr const char* kDirectCopy = "direct";

/// The tests of a group that loads no library, in their order.
inline std::vector<std::string> test_names(TestGroup group) {
  switch (group) {
    case TestGroup::kCopies:
      return {"to pinned host memory", "to pageable host memory", "from pinned host memory",
              "from pageable host memory", "within the GPU"};
    case TestGroup::kArithmetic: return {"integer", "fp32", "fp64", "tensor cores"};
    case TestGroup::kLinks: return {kStagedCopy, kDirectCopy};
    default: return {"patterns"};
  }
}

struct TestResult {
  TestGroup group = TestGroup::kCopies;
  std::string name;
  std::optional<int64_t> gpu;
  std::optional<int64_t> peer;  ///< Where a link leads.
  Health health = Health::kNotRun;
  Verdict fault = Verdict::kWrong;  ///< Meaningful only if the test failed.
  std::string detail;
  std::vector<std::string> diagnosis;
  std::vector<int64_t> multiprocessors;  ///< The multiprocessors that gave wrong answers.
  std::string known_fault;               ///< The fault that a probe looks for, if it showed.
  std::vector<std::string> remedies;     ///< Whole sentences of advice.
  std::optional<Suspect> suspect;        ///< Set if the test failed.
  uint64_t round = 1;  ///< The round that `detail` is from. It also seeds a model's data.
  int64_t rounds = 1;
  int64_t failed_rounds = 0;
  bool timed_out = false;
};

enum class Hardware { kHealthy, kSuspected, kUnknown };
constexpr auto enum_names(Hardware /*tag*/) {
  return std::array{"healthy", "suspected", "unknown"};
}

struct DoctorResult {
  std::map<int64_t, GpuFacts> gpus;  ///< The GPUs that were tested, by ordinal.
  std::vector<int64_t> left_out;     ///< The machine's other GPUs.
  StackDescription libraries;
  std::vector<TestResult> tests;
  std::vector<std::string> only;  ///< The groups and models that were asked for; empty for all.
  double seconds = 0;

  Verdict verdict = Verdict::kIncomplete;
  Hardware hardware = Hardware::kUnknown;
  std::vector<std::string> findings;
  std::vector<std::string> advice;
};

}  // namespace firstdiff
