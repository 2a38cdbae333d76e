// The stand-in driver takes only the modules of `doctor`, and does their kernels' work on the host.
// So the rest of firstdiff's kernels run on the CPU.
#include <elf.h>
#include <unistd.h>

#include <array>
#include <string>

#include "kernels/cuda/gpu_kernels/known_answers.h"
#include "kernels/cuda/gpu_kernels/pattern.h"
#include "tests/standins/strict/cards.h"

namespace standin {
namespace {

using firstdiff::PatternArguments;
namespace known = firstdiff::known;

constexpr int kCudaInvalidImage = 200;
constexpr int kCudaNoBinaryForGpu = 209;
constexpr int kCudaNoCompiler = 221;
constexpr int kCudaNotFound = 500;
constexpr int kCudaLaunchFailed = 719;
constexpr int kFaultyMultiprocessor = 2;

bool is_here(const void* data, size_t bytes) { return card_holding(data, bytes) == current_card(); }

int write_pattern(const void* arguments, unsigned /*blocks*/) {
  const auto& given = *static_cast<const PatternArguments*>(arguments);
  STANDIN_REQUIRE(is_here(given.data, given.end * 4), kCudaInvalidValue);
  for (int64_t i = given.begin; i < given.end; ++i) given.data[i] = given.pattern.word(i);
  let_bits_stick();
  return 0;
}

int check_pattern(const void* arguments, unsigned /*blocks*/) {
  const auto& given = *static_cast<const PatternArguments*>(arguments);
  STANDIN_REQUIRE(is_here(given.data, given.end * 4), kCudaInvalidValue);
  STANDIN_REQUIRE(is_here(given.mismatch, sizeof *given.mismatch), kCudaInvalidValue);
  for (int64_t i = given.begin; i < given.end; ++i)
    given.mismatch->add(i, given.data[i], given.pattern.word(i));
  return 0;
}

int answer(const void* arguments, unsigned blocks) {
  constexpr std::array kUnits{"integer", "fp32", "fp64", "tensor"};
  const auto& question = *static_cast<const known::Question*>(arguments);
  STANDIN_REQUIRE(is_here(question.replies, blocks * sizeof(known::Reply)), kCudaInvalidValue);
  const uint64_t right = known::block_answer(question.unit, question.seed);
  const bool errs = has_defect(current_card(), kUnits.at(static_cast<size_t>(question.unit)));
  for (unsigned block = 0; block < blocks; ++block) {
    unsigned place = block % kMultiprocessors;
    if (place == kFaultyMultiprocessor && has_defect(current_card(), "idle")) place = 0;
    question.replies[block].answer += errs && place == kFaultyMultiprocessor ? right ^ 1U : right;
    question.replies[block].multiprocessor = place;
  }
  return 0;
}

struct Kernel {
  const char* name;
  int (*run)(const void* arguments, unsigned blocks);
};
constexpr std::array<Kernel, 3> kKernels{
    {{"write_pattern", write_pattern}, {"check_pattern", check_pattern}, {"answer", answer}}};

bool is_machine_code(const char* image) { return std::strncmp(image, ELFMAG, SELFMAG) == 0; }

bool has_kernel(const char* image, const std::string& name) {
  if (!is_machine_code(image))
    return std::strstr(image, (".entry " + name + "(").c_str()) != nullptr;
  // The names of the sections come before their table.
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return std::string_view(image, header.e_shoff).find(".text." + name + '\0') !=
         std::string_view::npos;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cuModuleLoadData(const char** module, const char* image) {
  const int refusal = is_machine_code(image) ? kCudaInvalidImage : kCudaNoCompiler;
  const char* lack = is_machine_code(image) ? "no_machine_code" : "no_compiler";
  if (!has_kernel(image, "answer") || has_defect(current_card(), "no_ptx") ||
      has_defect(current_card(), lack))
    return refusal;
  if (std::strstr(image, ".target sm_70") != nullptr && gpu() < 70) return kCudaNoBinaryForGpu;
  *module = image;
  return 0;
}
STANDIN_EXPORT int cuModuleUnload(void* /*module*/) { return 0; }

STANDIN_EXPORT int cuModuleGetFunction(const Kernel** function, const char* image,
                                       const char* name) {
  for (const Kernel& kernel : kKernels) {
    *function = &kernel;
    if (std::strcmp(kernel.name, name) == 0 && has_kernel(image, name)) return 0;
  }
  return kCudaNotFound;
}

STANDIN_EXPORT int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned /*blocks_y*/,
                                  unsigned /*blocks_z*/, unsigned threads, unsigned /*threads_y*/,
                                  unsigned /*threads_z*/, unsigned /*shared*/, void* /*stream*/,
                                  const void** arguments, void** /*extra*/) {
  STANDIN_REQUIRE(blocks > 0 && threads == known::kThreads, kCudaInvalidValue);
  while (has_defect(current_card(), "hang")) pause();
  if (has_defect(current_card(), "lost")) return kCudaLaunchFailed;
  return kernel->run(arguments[0], blocks);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin
