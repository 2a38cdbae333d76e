// The faulty stand-in, laid over the environment's cuDNN as a named stack.
#include <cstdlib>

#include "capture/stacks/stack_finder.h"
#include "kernels/cuda/driver/shared_library.h"
#include "tests/gpu/library_trial.h"

namespace firstdiff::testing {
namespace {

class FaultyCudnn : public LibraryTest {
 protected:
  void SetUp() override {
    LibraryTest::SetUp();
    if (IsSkipped()) return;
    const auto standin = cuda::real_path("/proc/self/exe").parent_path() / "standins" / "faulty";
    if (!std::filesystem::exists(standin)) GTEST_SKIP() << standin << " is missing";
    if (!backend().describe().libraries.at(1).version.starts_with("9.")) {
      GTEST_SKIP() << "the stand-in is for cuDNN 9";
    }
    const std::filesystem::path real = cuda::SharedLibrary("libcudnn.so.9").file();
    set("CUDNN", real);
    faulty_ = make_cuda_backend(0, PreparedStack({real.parent_path(), standin}).files());
  }

  void TearDown() override {
    for (const std::string& name : variables_) unsetenv(name.c_str());
  }

  void set(const std::string& name, const std::string& value) {
    setenv(variables_.emplace_back("FIRSTDIFF_STANDIN_" + name).c_str(), value.c_str(), 1);
  }

  /// The first wrong position, or -1, and how many are wrong.
  std::pair<int64_t, int64_t> wrong_elements(const Trial& trial = small_conv()) {
    const TrialResult result = run_faulty(trial);
    return {result.first_wrong, result.wrong};
  }

  TrialResult run_faulty(Trial trial) {
    trial.tuning.cudnn_api = CudnnChoice::kLegacy;  // The stand-in spoils no graph.
    return run(trial, faulty_->device(),
               [&](const Call& call, const Tuning& tuning) { return faulty_->run(call, tuning); });
  }

  /// Its output is 4x6x5x5.
  static Trial small_conv() {
    return {.op = "conv",
            .inputs = {{.shape = {4, 3, 5, 5}, .recipe = {Distribution::kIntegers, 1, 4}},
                       {.shape = {6, 3, 1, 1}, .recipe = {Distribution::kIntegers, 1, 4}},
                       {{6}}}};
  }

 private:
  std::unique_ptr<Backend> faulty_;
  std::vector<std::string> variables_;
};

TEST_F(FaultyCudnn, ShowsEachSymptom) {
  using Wrong = std::pair<int64_t, int64_t>;
  set("BYTE", "402");
  EXPECT_EQ(wrong_elements(), Wrong(100, 1));
  set("FILTER", "6x3x3x3");
  EXPECT_EQ(wrong_elements(), Wrong(-1, 0));
  set("FILTER", "6x3x1x1");
  set("SYMPTOM", "unstable");
  EXPECT_NE(wrong_elements(), wrong_elements());
  set("SYMPTOM", "batch");
  set("ITEM", "3");
  EXPECT_EQ(wrong_elements(), Wrong(450, 150));
  set("SYMPTOM", "unwritten");
  EXPECT_EQ(wrong_elements(), Wrong(0, 600));
  set("SYMPTOM", "overrun");
  EXPECT_EQ(run_faulty(small_conv()).stray, 4);
}

TEST_F(FaultyCudnn, PassesOtherOpsOn) {
  set("SYMPTOM", "none");
  const TrialOperand image{{2, 4, 7, 7}};
  const TrialOperand variance{.shape = {4}, .recipe = {Distribution::kUniform, 1, 2}};
  for (const Trial& trial :
       {Trial{"conv_transpose", {}, {image, {{4, 2, 1, 1}}}}, Trial{"softmax", {}, {image}},
        Trial{"global_avg_pool", {}, {image}},
        Trial{"batch_norm", {{"epsilon", 0.25}}, {image, {{4}}, {{4}}, {{4}}, variance}}}) {
    expect_right(trial, run_faulty(trial));
  }
}

TEST_F(FaultyCudnn, ReachesPastByte2To31) {
  constexpr int64_t kPosition = (int64_t{1} << 29) + 12345;
  set("BYTE", std::to_string(4 * kPosition));
  const Trial large{"conv", {}, {{{9, 1, 1024, 1024}}, {{64, 1, 1, 1}}, {{64}}}};
  try {
    EXPECT_EQ(wrong_elements(large), std::pair(kPosition, int64_t{1}));
  } catch (const OutOfMemory& error) {
    GTEST_SKIP() << error.what();
  }
}

}  // namespace
}  // namespace firstdiff::testing
