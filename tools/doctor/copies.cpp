// Copies to, from, within and between GPUs.
#include <algorithm>

#include "tools/doctor/hardware_test.h"
#include "tools/doctor/patterned_memory.h"

namespace firstdiff {
namespace {

/// Drivers move small, large and unaligned blocks in different ways.
constexpr std::array<int64_t, 8> kCopyWords{1,       16,        257,       1 << 14,
                                            262'145, 4'194'304, 4'194'307, 1 << 26};
constexpr int64_t kGuardWords = 64;

using Mover = std::function<void(std::byte* to, const std::byte* from, size_t bytes)>;

/// The size of the largest copy. Two buffers of it must fit beside other programs' memory.
int64_t most_words(cuda::DriverGpu& gpu) {
  return std::clamp(gpu.free_bytes() / 4 / 4, kCopyWords[3], kCopyWords.back());
}

std::string damage_text(const Mismatch& mismatch, int64_t begin) {
  std::string kind = "junk";
  if (mismatch.zeros == mismatch.wrong) kind = "zeros";
  if (mismatch.complements == mismatch.wrong) kind = "never written";
  return text("{} of {} wrong ({}), from byte {} on", mismatch.wrong,
              count_text(static_cast<int64_t>(mismatch.checked), "word"), kind,
              (mismatch.first() - begin) * 4);
}

/// Returns what went wrong, or nothing. The destination and the words around it start as the
/// complement of the data, so every bit must arrive.
std::string try_copy(PatternedMemory& to, PatternedMemory& from, int64_t words,
                     const Pattern& pattern, const Mover& move) {
  const int64_t begin = kGuardWords + words % 2;
  const int64_t end = begin + words;
  from.write(pattern, 0, end + kGuardWords);
  to.write(pattern.complement(), 0, end + kGuardWords);
  move(to.at(begin), from.at(begin), static_cast<size_t>(words) * 4);
  if (const Mismatch inside = to.check(pattern, begin, end); inside.wrong > 0)
    return damage_text(inside, begin);
  const uint64_t outside = to.check(pattern.complement(), 0, begin).wrong +
                           to.check(pattern.complement(), end, end + kGuardWords).wrong;
  if (outside == 0) return "";
  return count_text(static_cast<int64_t>(outside), "word") + " beside the destination changed";
}

PatternedMemory room_for_copies(cuda::DriverGpu& gpu, MemoryKind kind, int64_t words) {
  return {gpu, kind, words + 2 * kGuardWords + 1};
}

void try_sizes(RunningTest& test, PatternedMemory to, PatternedMemory from, const Mover& move,
               const std::string& remark = "") {
  const int64_t most = to.count() - 2 * kGuardWords - 1;
  std::string first_damage;
  std::vector<std::string> failing;
  int64_t sizes = 0;
  for (const int64_t wanted : kCopyWords) {
    const int64_t words = std::min(wanted, most);
    const std::string damage = try_copy(to, from, words, {test.next_step()}, move);
    ++sizes;
    if (!damage.empty()) failing.push_back(size_text(words * 4));
    if (first_damage.empty()) first_damage = damage;
    if (words == most) break;
  }
  if (failing.empty())
    return test.finish(Health::kPassed, text("4 bytes to {}{}", size_text(most * 4), remark));
  test.result.diagnosis = {
      text("{} of {} sizes fail: {}.", failing.size(), sizes, join(failing, ", "))};
  test.finish(Health::kFailed, text("copying {}: {}{}", failing.front(), first_damage, remark));
}

}  // namespace

void test_copies(cuda::DriverGpu& gpu, const HardwareTestTask& task, Worker& worker) {
  const int64_t words = most_words(gpu);
  const std::vector<std::string> names = test_names(task.group);
  auto name = names.begin();
  const auto test = [&](MemoryKind to, MemoryKind from, const Mover& move) {
    RunningTest running(task, worker, *name++);
    try_sizes(running, room_for_copies(gpu, to, words), room_for_copies(gpu, from, words), move);
  };
  const Mover download = [&](std::byte* to, const std::byte* from, size_t bytes) {
    gpu.download({to, bytes}, from);
  };
  const Mover upload = [&](std::byte* to, const std::byte* from, size_t bytes) {
    gpu.upload(to, {from, bytes});
  };
  test(MemoryKind::kPinned, MemoryKind::kGpu, download);
  test(MemoryKind::kPageable, MemoryKind::kGpu, download);
  test(MemoryKind::kGpu, MemoryKind::kPinned, upload);
  test(MemoryKind::kGpu, MemoryKind::kPageable, upload);
  test(MemoryKind::kGpu, MemoryKind::kGpu, [&](std::byte* to, const std::byte* from, size_t bytes) {
    gpu.copy(to, from, static_cast<int64_t>(bytes));
  });
}

// The staged copy comes first, since a direct one may hang.
void test_link(cuda::DriverGpu& from, cuda::DriverGpu& to, const HardwareTestTask& task,
               Worker& worker) {
  const int64_t words = std::min(most_words(from), most_words(to));
  RunningTest staged(task, worker, kStagedCopy);
  try_sizes(staged, room_for_copies(to, MemoryKind::kGpu, words),
            room_for_copies(from, MemoryKind::kGpu, words),
            [&](std::byte* target, const std::byte* source, size_t bytes) {
              copy_through_host(to, target, from, source, static_cast<int64_t>(bytes));
            });
  RunningTest direct(task, worker, kDirectCopy);
  try_sizes(
      direct, room_for_copies(to, MemoryKind::kGpu, words),
      room_for_copies(from, MemoryKind::kGpu, words),
      [&](std::byte* target, const std::byte* source, size_t bytes) {
        from.copy_to_peer(to, target, source, static_cast<int64_t>(bytes));
      },
      from.enable_peer_access(to) ? "" : "; there is no peer access, so the driver stages it");
}

}  // namespace firstdiff
