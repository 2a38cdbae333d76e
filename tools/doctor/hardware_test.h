// The tests of `doctor` that use the driver alone. Only for a worker: a bad card may hang them.
#pragma once

#include <chrono>

#include "capture/worker/supervisor.h"
#include "capture/worker/worker.h"
#include "tools/doctor/doctor_result.h"

namespace firstdiff {

namespace cuda {
class DriverGpu;
}

/// One group of tests on one GPU. To the supervisor, each test is a step.
struct HardwareTestTask {
  static constexpr const char* kName = "hardware_test";
  struct Result {};
  using News = TestResult;

  TestGroup group = TestGroup::kCopies;
  int64_t gpu = 0;
  int64_t peer = 0;    ///< For kLinks.
  double seconds = 0;  ///< A test that can repeat goes on for this long.
  uint64_t seed = 0;

  static Stage first_stage() { return {Stage::Kind::kLoadingStack}; }
  Result run(Worker& worker) const;
};

/// A test that crashes, hangs or cannot run is listed as such, and the later ones as not run.
std::vector<TestResult> supervise_hardware_test(const HardwareTestTask& task,
                                                const Supervision& supervision);

class RunningTest {
 public:
  RunningTest(const HardwareTestTask& task, Worker& worker, std::string name, double seconds = 0);

  /// Tells the supervisor that the test goes on, and returns a seed that no other step has had.
  uint64_t next_step();

  [[nodiscard]] bool has_time() const;

  void finish(Health health, std::string detail);

  TestResult result;

 private:
  void report_progress();

  Worker& worker_;
  uint64_t seed_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> allowed_;
};

void test_copies(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker);
void test_link(cuda::DriverGpu& from, cuda::DriverGpu& to, const HardwareTestTask& task,
               Worker& worker);
void test_memory(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker);
void test_arithmetic(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker);

/// Loads an embedded module and returns its PTX. Throws StackUnavailable if the driver refuses.
const char* load_test_kernels(cuda::DriverGpu& gpu, const char* module = "health_kernels");

}  // namespace firstdiff
