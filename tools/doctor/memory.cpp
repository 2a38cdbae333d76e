// The pattern test of a GPU's free memory.
#include <algorithm>
#include <bit>

#include "tools/doctor/hardware_test.h"
#include "tools/doctor/patterned_memory.h"

namespace firstdiff {
namespace {

constexpr int64_t kLargestBlock = int64_t{1} << 30;
constexpr int64_t kSmallestBlock = int64_t{2} << 20;
constexpr int64_t kLargestReserve = int64_t{256} << 20;

/// It leaves a little for the driver, and for a desktop that runs on the card.
std::vector<PatternedMemory> take_free_memory(cuda::DriverGpu& gpu) {
  int64_t wanted = gpu.free_bytes();
  wanted -= std::min(wanted / 8, kLargestReserve);
  std::vector<PatternedMemory> blocks;
  for (int64_t bytes = kLargestBlock; bytes >= kSmallestBlock; bytes /= 2) {
    try {
      for (; wanted >= bytes; wanted -= bytes)
        blocks.emplace_back(gpu, MemoryKind::kGpu, bytes / 4);
    } catch (const OutOfMemory&) {
      // What is left may come in smaller pieces.
    }
  }
  if (blocks.empty()) fail<OutOfMemory>("out of GPU memory: {}", gpu.memory_text());
  return blocks;
}

/// Writes and reads the word without a kernel, to tell faulty memory from a faulty multiprocessor.
std::string stuck_bits_text(cuda::DriverGpu& gpu, std::byte* address) {
  std::vector<std::string> stuck;
  for (const uint32_t written : {0U, ~0U}) {
    uint32_t word = 0;
    gpu.fill(address, static_cast<uint8_t>(written), sizeof word);
    gpu.download(std::as_writable_bytes(std::span(&word, 1)), address);
    for (uint32_t bits = word ^ written; bits != 0; bits &= bits - 1)
      stuck.push_back(text("bit {} stays {}", std::countr_zero(bits), written == 0 ? 1 : 0));
  }
  if (stuck.empty()) return "That word holds all zeros and all ones when it is written alone.";
  return text("In that word, {}, whatever is written.", join(stuck, " and "));
}

}  // namespace

void test_memory(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker) {
  RunningTest test(task, worker, test_names(task.group).front(), task.seconds);
  std::vector<PatternedMemory> blocks = take_free_memory(gpu);
  int64_t bytes = 0;
  for (const PatternedMemory& block : blocks) bytes += block.count() * 4;

  Pattern pattern;
  int64_t passes = 0;
  // Each pattern is followed by its complement, so every bit is seen as 0 and as 1.
  for (; passes == 0 || passes % 2 == 1 || test.has_time(); ++passes) {
    const uint64_t seed = test.next_step();
    pattern = passes % 2 == 0 ? Pattern{seed} : pattern.complement();
    const auto pattern_of = [&](size_t block) {
      return Pattern{mix(pattern.seed + block), pattern.flipped};
    };
    // Everything is written before anything is read. No cache holds that much, and a write to the
    // wrong address shows.
    for (size_t i = 0; i < blocks.size(); ++i) blocks[i].write(pattern_of(i), 0, blocks[i].count());
    int64_t wrong = 0;
    uint64_t bits = 0;
    std::byte* first = nullptr;
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Mismatch mismatch = blocks[i].check(pattern_of(i), 0, blocks[i].count());
      if (first == nullptr && mismatch.wrong > 0) first = blocks[i].at(mismatch.first());
      wrong += static_cast<int64_t>(mismatch.wrong);
      bits |= mismatch.bits;
    }
    if (first == nullptr) continue;
    test.result.diagnosis = {
        text("The first is at the virtual address {:#x}.", reinterpret_cast<uintptr_t>(first)),
        stuck_bits_text(gpu, first)};
    return test.finish(Health::kFailed,
                       text("{} wrong in {}, in the bits {:#010x}, on pass {}",
                            count_text(wrong, "word"), size_text(bytes), bits, passes + 1));
  }
  test.finish(Health::kPassed,
              text("{} of {}, {} passes", size_text(bytes), size_text(gpu.total_bytes()), passes));
}

}  // namespace firstdiff
