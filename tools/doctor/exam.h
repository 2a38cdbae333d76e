// The tests of `doctor` that use the driver alone. Only for a worker: a bad card may hang them.
#pragma once

#include <chrono>
#include <functional>

#include "tools/doctor/checkup.h"

namespace firstdiff {

namespace cuda {
class DriverGpu;
}

struct Exam {
  TestGroup group = TestGroup::kCopies;
  int64_t gpu = 0;
  int64_t peer = 0;    ///< For kLinks.
  double seconds = 0;  ///< A test that can repeat goes on for this long.
  uint64_t seed = 0;
};

struct ExamListener {
  std::function<void(const std::string& test)> working;  ///< Before each step of a test.
  std::function<void(const TestResult&)> finished;
};

/// Throws StackUnavailable, OutOfMemory or DeviceFault.
void take_exam(const Exam& exam, const ExamListener& listener);

/// Of every GPU. It makes no context. Throws StackUnavailable if there is none.
std::vector<GpuFacts> describe_gpus();

/// One test, while it runs.
class Sitting {
 public:
  Sitting(const Exam& exam, const ExamListener& listener, std::string name, double seconds = 0);

  /// Tells the listener that the test goes on, and returns a seed that no other step has had.
  uint64_t next_step();

  [[nodiscard]] bool has_time() const;

  void finish(Health health, std::string detail);

  TestResult result;

 private:
  const ExamListener& listener_;
  uint64_t seed_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> allowed_;
};

void test_copies(cuda::DriverGpu& gpu, const Exam& exam, const ExamListener& listener);
void test_link(cuda::DriverGpu& from, cuda::DriverGpu& to, const Exam& exam,
               const ExamListener& listener);
void test_memory(cuda::DriverGpu& gpu, const Exam& exam, const ExamListener& listener);
void test_arithmetic(cuda::DriverGpu& gpu, const Exam& exam, const ExamListener& listener);

/// An embedded module, loaded. Throws StackUnavailable if the driver refuses it.
const char* exam_kernels(cuda::DriverGpu& gpu, const char* module = "health_kernels");

}  // namespace firstdiff
