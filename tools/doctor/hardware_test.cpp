#include "tools/doctor/hardware_test.h"

#include <algorithm>

#include "base/anonymous.h"
#include "kernels/core/digest.h"
#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/gpu_kernels/ptx.h"

namespace firstdiff {

RunningTest::RunningTest(const HardwareTestTask& task, Worker& worker, std::string name,
                         double seconds)
    : result{.group = task.group, .name = std::move(name), .gpu = task.gpu},
      worker_(worker),
      seed_(task.seed + std::hash<std::string>()(result.name)),
      allowed_(seconds) {
  if (task.group == TestGroup::kLinks) result.peer = task.peer;
  report_progress();
}

void RunningTest::report_progress() {
  worker_.send(Update::kSteps, Steps{{result.name}});
  worker_.enter(0, Phase::kRunning);
}

uint64_t RunningTest::next_step() {
  report_progress();
  return mix(seed_ += kGoldenRatio);
}

bool RunningTest::has_time() const { return std::chrono::steady_clock::now() - start_ < allowed_; }

void RunningTest::finish(Health health, std::string detail) {
  result.health = health;
  result.detail = std::move(detail);
  worker_.send(Update::kNews, result);
}

const char* load_test_kernels(cuda::DriverGpu& gpu, const char* module) {
  const char* ptx = embedded_ptx(module);
  if (ptx == nullptr || !gpu.load(ptx))
    fail<StackUnavailable>("the driver refuses firstdiff's kernels: {}", gpu.ptx_failure());
  return ptx;
}

HardwareTestTask::Result HardwareTestTask::run(Worker& worker) const {
  const cuda::DriverApi driver;
  cuda::DriverGpu tested(driver, static_cast<int>(gpu));
  load_test_kernels(tested);
  if (group == TestGroup::kCopies) test_copies(tested, *this, worker);
  if (group == TestGroup::kMemory) test_memory(tested, *this, worker);
  if (group == TestGroup::kArithmetic) test_arithmetic(tested, *this, worker);
  if (group == TestGroup::kLinks) {
    cuda::DriverGpu other(driver, static_cast<int>(peer));
    test_link(tested, other, *this, worker);
  }
  return {};
}

std::vector<TestResult> supervise_hardware_test(const HardwareTestTask& task,
                                                const Supervision& supervision) {
  std::vector<TestResult> tests;
  const auto tried = attempt(task, supervision, [&](TestResult result) {
    tests.push_back(std::move(result));
    return true;
  });
  if (!tried.failure) return tests;
  const TestResult last{
      .group = task.group,
      .name = tried.steps.names.empty() ? "all" : tried.steps.names.front(),
      .gpu = task.gpu,
      .peer = task.group == TestGroup::kLinks ? std::optional(task.peer) : std::nullopt,
      .health = tried.failed_with(Failure::Kind::kDeviceFault) ? Health::kFailed : Health::kNotRun,
      .fault = Verdict::kCrashed,
      .detail = anonymous(tried.failure->reason.detail),
      .timed_out = tried.failure->reason.kind == NoteKind::kTimeout};
  tests.push_back(last);
  const std::vector<std::string> names = test_names(task.group);
  for (auto name = std::ranges::find(names, last.name); name != names.end(); ++name) {
    if (*name == last.name) continue;
    tests.push_back({last.group, *name, last.gpu, last.peer, Health::kNotRun});
    tests.back().detail = "the test before it did not end";
  }
  return tests;
}

}  // namespace firstdiff
