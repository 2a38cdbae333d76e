// Checks that every multiprocessor computes known answers.
#include <algorithm>

#include "kernels/cuda/driver/driver_gpu.h"
#include "kernels/cuda/gpu_kernels/known_answers.h"
#include "tools/doctor/hardware_test.h"

namespace firstdiff {
namespace {

constexpr int64_t kBlocksPerMultiprocessor = 64;
/// The host computes an answer more slowly than the GPU, so each serves several launches.
constexpr int64_t kLaunchesPerQuestion = 16;
/// Launches continue up to this number while some multiprocessor has had no block.
constexpr int64_t kLeastLaunchesForAll = 8;

struct Score {
  int64_t blocks = 0;
  int64_t wrong = 0;
};

void report_scores(RunningTest& test, const std::map<uint64_t, Score>& scores, int64_t present) {
  std::vector<std::string> numbers;
  Score erring;
  for (const auto& [multiprocessor, score] : scores) {
    if (score.wrong == 0) continue;
    test.result.multiprocessors.push_back(static_cast<int64_t>(multiprocessor));
    numbers.push_back(std::to_string(multiprocessor));
    erring.blocks += score.blocks;
    erring.wrong += score.wrong;
  }
  if (!numbers.empty()) {
    std::string who =
        text("multiprocessor{} {}", numbers.size() > 1 ? "s" : "", join(numbers, ", "));
    if (numbers.size() > 8) who = text("{} multiprocessors", numbers.size());
    test.finish(Health::kFailed, text("{} of {}: {} of {} answers wrong", who, present,
                                      erring.wrong, erring.blocks));
  } else if (std::ssize(scores) < present) {
    test.finish(Health::kNotRun, text("only {} of {} multiprocessors were given work, as "
                                      "happens under MPS",
                                      scores.size(), present));
  } else {
    test.finish(Health::kPassed, "all " + count_text(present, "multiprocessor"));
  }
}

void test_unit(cuda::DriverGpu& gpu, const char* ptx, known::Unit unit, RunningTest& test) {
  std::vector<known::Reply> replies(
      static_cast<size_t>(kBlocksPerMultiprocessor * gpu.multiprocessors()));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(replies));
  const Buffer on_gpu = gpu.allocate(std::ssize(bytes));
  known::Question question{.unit = unit, .replies = reinterpret_cast<known::Reply*>(on_gpu.get())};
  uint64_t right = 0;
  std::map<uint64_t, Score> scores;
  const auto lacks_some = [&] { return std::ssize(scores) < gpu.multiprocessors(); };
  for (int64_t launch = 0; test.has_time() || (lacks_some() && launch < kLeastLaunchesForAll);
       ++launch) {
    const uint64_t seed = test.next_step();
    if (launch % kLaunchesPerQuestion == 0) right = known::block_answer(unit, question.seed = seed);
    gpu.fill(on_gpu.get(), 0, std::ssize(bytes));
    gpu.launch(ptx, "answer", std::ssize(replies), known::kThreads, &question);
    std::ranges::fill(replies, known::Reply{});
    gpu.download(bytes, on_gpu.get());
    for (const known::Reply& reply : replies) {
      if (reply.answer == 0 && reply.multiprocessor == 0 && right != 0)
        fail<DeviceFault>("a block of the kernel left no answer");
      Score& score = scores[reply.multiprocessor];
      ++score.blocks;
      score.wrong += reply.answer != right ? 1 : 0;
    }
  }
  report_scores(test, scores, gpu.multiprocessors());
}

}  // namespace

void test_arithmetic(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker) {
  const double seconds = task.seconds / 4;
  const std::vector<std::string> names = test_names(task.group);
  for (const known::Unit unit :
       {known::Unit::kInteger, known::Unit::kFloat32, known::Unit::kFloat64}) {
    RunningTest test(task, worker, names.at(static_cast<size_t>(unit)), seconds);
    test_unit(gpu, load_test_kernels(gpu), unit, test);
  }
  RunningTest test(task, worker, names.back(), seconds);
  if (gpu.compute_capability().first < 7) return test.finish(Health::kAbsent, "the GPU has none");
  test_unit(gpu, load_test_kernels(gpu, "tensor_core_kernels"), known::Unit::kTensor, test);
}

}  // namespace firstdiff
