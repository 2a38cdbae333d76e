#include "tools/doctor/exam.h"

#include "kernels/core/digest.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/driver/nvml.h"
#include "kernels/cuda/own/ptx.h"

namespace firstdiff {

Sitting::Sitting(const Exam& exam, const ExamListener& listener, std::string name, double seconds)
    : result{.group = exam.group, .name = std::move(name), .gpu = exam.gpu},
      listener_(listener),
      seed_(exam.seed + std::hash<std::string>()(result.name)),
      allowed_(seconds) {
  if (exam.group == TestGroup::kLinks) result.peer = exam.peer;
  listener_.working(result.name);
}

uint64_t Sitting::next_step() {
  listener_.working(result.name);
  return mix(seed_ += kGoldenRatio);
}

bool Sitting::has_time() const { return std::chrono::steady_clock::now() - start_ < allowed_; }

void Sitting::finish(Health health, std::string detail) {
  result.health = health;
  result.detail = std::move(detail);
  listener_.finished(result);
}

const char* exam_kernels(cuda::DriverGpu& gpu, const char* module) {
  const char* ptx = embedded_ptx(module);
  if (ptx == nullptr || !gpu.load(ptx))
    fail<StackUnavailable>("the driver refuses firstdiff's kernels: {}", gpu.ptx_failure());
  return ptx;
}

void take_exam(const Exam& exam, const ExamListener& listener) {
  const cuda::DriverApi driver;
  cuda::DriverGpu gpu(driver, static_cast<int>(exam.gpu));
  exam_kernels(gpu);
  if (exam.group == TestGroup::kCopies) test_copies(gpu, exam, listener);
  if (exam.group == TestGroup::kMemory) test_memory(gpu, exam, listener);
  if (exam.group == TestGroup::kArithmetic) test_arithmetic(gpu, exam, listener);
  if (exam.group == TestGroup::kLinks) {
    cuda::DriverGpu peer(driver, static_cast<int>(exam.peer));
    test_link(gpu, peer, exam, listener);
  }
}

std::vector<GpuFacts> describe_gpus() {
  const GpuProbe probe = probe_gpus();
  if (probe.count == 0) throw StackUnavailable(probe.reason);
  const cuda::DriverApi driver;
  std::vector<GpuFacts> gpus;
  for (int ordinal = 0; ordinal < probe.count; ++ordinal) {
    int device = 0;
    driver.get_device(&device, ordinal);
    GpuFacts& facts = gpus.emplace_back(GpuFacts{
        .name = driver.name_of(device),
        .capability = text("{}.{}", driver.attribute(device, cuda::cu::kComputeCapabilityMajor),
                           driver.attribute(device, cuda::cu::kComputeCapabilityMinor)),
        .multiprocessors = driver.attribute(device, cuda::cu::kMultiprocessorCount),
        .driver = driver.release()});
    try {
      facts.address = driver.address_of(device);
      facts.figures = cuda::read_nvml(facts.address);
    } catch (const Error& error) {
      facts.no_figures = error.what();
    }
  }
  return gpus;
}

}  // namespace firstdiff
