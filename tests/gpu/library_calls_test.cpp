// What the CUDA back end chooses, substitutes and reports.
#include <algorithm>

#include "base/parallel.h"
#include "kernels/cuda/backend/library_ops.h"
#include "tests/gpu/library_trial.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

class LibraryCalls : public LibraryTest {
 protected:
  static Attribute number(int64_t value) { return value; }

  static Trial plain_conv(const char* op = "conv") {
    return {op, {{"pads", number(1)}}, {{{4, 32, 16, 16}}, {{32, 32, 3, 3}}, {{32}}}};
  }

  static Trial with_normal_data(Trial trial) {
    for (TrialOperand& input : trial.inputs) input.recipe = {Distribution::kNormal, 0, 1};
    return trial;
  }

  static bool has_room_for(int64_t bytes) {
    try {
      return backend().device().memory().allocate(bytes) != nullptr;
    } catch (const OutOfMemory&) {
      return false;
    }
  }
};

TEST_F(LibraryCalls, DescribesTheStack) {
  expect_right(plain_conv());
  const StackDescription stack = backend().describe();
  EXPECT_EQ(stack.backend, "cuda");
  EXPECT_FALSE(stack.device.empty());
  EXPECT_GT(std::stoi(stack.properties.at("multiprocessors")), 0);
  ASSERT_GE(stack.libraries.size(), 3U);
  const std::array names{"driver", "cuDNN", "cuBLAS"};
  for (size_t i = 0; i < names.size(); ++i) {
    EXPECT_EQ(stack.libraries[i].name, names[i]);
    EXPECT_TRUE(mentions(stack.libraries[i].version, {"."}));
    EXPECT_TRUE(mentions(stack.libraries[i].path, {".so"}));
  }
  EXPECT_TRUE(fails_with([] { make_cuda_backend(99, {}); }, {"no cuda:99"}));
}

TEST_F(LibraryCalls, RunsEachConvolutionAlgorithmOnRequest) {
  for (const char* op : {"conv", "conv_transpose"}) {
    std::set<Method> methods;
    for (const std::string& name : conv_algorithm_names()) {
      Trial trial = plain_conv(op);
      trial.tuning.conv_algorithm = name;
      try {
        const TrialResult result = run(trial);
        expect_right(trial, result);
        EXPECT_EQ(result.launch.algorithm, name);
        methods.insert(result.launch.method);
      } catch (const Unsupported& error) {
        EXPECT_TRUE(mentions(error.what(), {name}));
      }
    }
    EXPECT_EQ(methods, (std::set{Method::kDirect, Method::kWinograd, Method::kFft})) << op;
  }
}

TEST_F(LibraryCalls, NamesTheKernels) {
  const Launch conv = expect_right(plain_conv()).launch;
  const std::vector<cuda::MappedFile> files = cuda::mapped_files();
  if (std::none_of(files.begin(), files.end(), [](const cuda::MappedFile& file) {
        return file.real.filename().string().starts_with("libcupti");
      })) {
    GTEST_SKIP() << "there is no CUPTI";
  }
  const Launch product = expect_right({"matmul", {}, {{{64, 64}}, {{64, 64}}}}).launch;
  ASSERT_FALSE(conv.kernels.empty()) << "does CUPTI suit the driver, and is no profiler running?";
  ASSERT_FALSE(product.kernels.empty());
  EXPECT_EQ(std::count(product.kernels.begin(), product.kernels.end(), conv.kernels[0]), 0);
  EXPECT_EQ(run(plain_conv()).launch.kernels, conv.kernels);
  const TrialOperand heads{{1, 2, 16, 8}};
  EXPECT_GE(run({"attention", {}, {heads, heads, heads}}).launch.kernels.size(), 2U);
  EXPECT_TRUE(run({"relu", {}, {heads}}).launch.kernels.empty());
}

TEST_F(LibraryCalls, KeepsToTheWorkspaceLimit) {
  Trial trial = plain_conv();
  trial.tuning.workspace_bytes = 0;
  EXPECT_EQ(expect_right(trial).launch.settings["workspace_bytes"], "0");
  trial.tuning.conv_algorithm = "fft";
  EXPECT_TRUE(fails_with([&] { run(trial); }, {"fft", "workspace"}));
}

TEST_F(LibraryCalls, UsesTf32OnlyWithPermission) {
  const bool has_tf32 = std::stoi(backend().describe().properties.at("compute_capability")) >= 8;
  for (const Trial& shape :
       {Trial{"conv", {{"pads", number(1)}}, {{{16, 128, 32, 32}}, {{128, 128, 3, 3}}}},
        Trial{
            "conv_transpose", {{"strides", number(2)}}, {{{16, 128, 32, 32}}, {{128, 128, 4, 4}}}},
        Trial{"matmul", {}, {{{512, 512}}, {{512, 512}}}}}) {
    // TF32 keeps 10 bits, so its typical error is 2^-11 of the scale and its largest is above that.
    Trial trial = with_normal_data(shape);
    const TrialResult strict = run(trial);
    EXPECT_LT(strict.error, 0x1p-12 * strict.scale) << trial.op;
    trial.permissions.tf32 = true;
    const TrialResult loose = run(trial);
    EXPECT_EQ(loose.error > 0x1p-12 * loose.scale, has_tf32) << trial.op;
  }
}

TEST_F(LibraryCalls, ReducesIn16BitsOnlyWithPermission) {
  for (const int64_t depth : {4096, 20000, 100000}) {
    TrialResult result = run({"matmul", {}, {{{16, depth}}, {{depth, 16}}}, DType::kFloat16});
    EXPECT_NE(result.launch.settings["reduction"], "output_type");
    EXPECT_EQ(result.error, 0) << depth;
  }
  Trial transposed = plain_conv("conv_transpose");
  transposed.dtype = DType::kFloat16;
  transposed.tuning.conv_algorithm = "implicit_gemm";
  EXPECT_TRUE(fails_with([&] { run(transposed); }, {"partial sums in 16 bits"}));
}

// cuBLAS 13.1.0 drops the last 8 of these 11528 terms on an H100, if it may split the sum.
TEST_F(LibraryCalls, ShowsTheSplitKFaultAndItsCure) {
  const Recipe ones{Distribution::kConstant, 1};
  Trial trial{"matmul",
              {{"out_dtype", std::string("float32")}},
              {{.shape = {64, 11528}, .recipe = ones}, {.shape = {11528, 64}, .recipe = ones}},
              DType::kFloat16};
  const TrialResult split = run(trial);
  trial.tuning.workspace_bytes = 0;
  EXPECT_EQ(expect_right(trial).launch.settings["workspace_bytes"], "0");

  const StackDescription stack = backend().describe();
  if (stack.libraries.at(2).version != "13.1.0" ||
      stack.properties.at("multiprocessors") != "132") {
    GTEST_SKIP() << "the fault is not known on this stack; the error here is " << split.error;
  }
  EXPECT_EQ(split.error, 8) << split.launch.algorithm;
}

TEST_F(LibraryCalls, HandsOverOperandsAsTheyLie) {
  for (const Lie lie : {Lie::kRows, Lie::kChannelsLast, Lie::kMisaligned}) {
    Trial conv = plain_conv();
    conv.inputs[0].lie = conv.inputs[1].lie = conv.output = lie;
    const TrialResult result = expect_right(conv);
    EXPECT_EQ(result.launch.library, "cuDNN");
    EXPECT_EQ(result.substituted(), "");
  }
  for (const Lie lie : {Lie::kRows, Lie::kMisaligned, Lie::kPaddedRows, Lie::kReversed}) {
    const Trial product{"matmul", {}, {{{24, 40}, lie}, {{40, 16}, lie}}, DType::kFloat16, lie};
    EXPECT_EQ(expect_right(product).substituted(), "");
  }
  EXPECT_EQ(expect_right({"gemm", {}, {{{8, 16}}, {{16, 8}}, {{8}}}}).substituted(), "");
}

TEST_F(LibraryCalls, SaysWhatItSubstitutes) {
  const TrialOperand image{{2, 4, 7, 7}};
  const TrialOperand filter{{4, 4, 3, 3}};
  const TrialOperand variance{.shape = {4}, .recipe = {Distribution::kUniform, 1, 2}};
  const std::vector<TrialOperand> normalised{image, {{4}}, {{4}}, {{4}}, variance};
  const Attribute two = number(2);
  const std::vector<std::pair<std::string, Trial>> cases{
      {"padded copy of the input", {"conv", {{"pads", Shape{0, 0, 1, 1}}}, {image, filter}}},
      {"packed copy of the input", {"conv", {}, {{image.shape, Lie::kRepeated}, filter}}},
      {"packed copy of the filter", {"conv", {}, {image, {filter.shape, Lie::kReversed}}}},
      {"output cut from an unpadded one",
       {"conv_transpose", {{"pads", number(-1)}}, {image, filter}}},
      {"output through a temporary",
       {.op = "conv",
        .attributes = {{"pads", number(1)}},
        .inputs = {image, filter},
        .overwrites = 0}},
      {"output through a temporary", {.op = "softmax", .inputs = {image}, .overwrites = 0}},
      {"output through a temporary", {.op = "matmul", .inputs = {image, image}, .overwrites = 1}},
      {"", {.op = "gemm", .inputs = {{{4, 4}}, {{4, 4}}, {{4, 4}}}, .overwrites = 2}},
      {"", {.op = "batch_norm", .inputs = normalised, .overwrites = 0}},
      {"statistics widened to float32", {"batch_norm", {}, normalised, DType::kFloat16}},
      {"2 calls over the batch", {"batch_norm", {}, {{{70000, 4}}, {{4}}, {{4}}, {{4}}, variance}}},
      {"2 calls over the batch", {"matmul", {}, {{{2, 1, 4, 4}}, {{1, 3, 4, 4}}}}},
      {"2 calls over the batch", {"matmul", {}, {{{70000, 2, 2}}, {{70000, 2, 2}}}}},
      {"c copied into the output", {"gemm", {}, {{{4, 4}}, {{4, 4}}, {{4, 1}}}}},
      {"own kernel, for pooling indices",
       {"max_pool", {{"kernel", two}, {"indices", number(1)}}, {image}}},
      {"own kernel, for dilated pooling",
       {"max_pool", {{"kernel", two}, {"dilations", two}}, {image}}},
      {"own kernel, for an empty tensor", {"matmul", {}, {{{3, 0}}, {{0, 4}}}}},
      {"own kernel, for integers", {"matmul", {}, {{{3, 5}}, {{5, 4}}}, DType::kInt32}},
  };
  for (const auto& [phrase, trial] : cases) EXPECT_EQ(expect_right(trial).substituted(), phrase);
}

TEST_F(LibraryCalls, TakesLongBatches) {
  expect_right({"conv", {}, {{{70000, 2, 3}}, {{2, 2, 2}}, {{2}}}});
  expect_right({"max_pool", {{"kernel", number(2)}}, {{{70000, 2, 3}}}});
  expect_right({"global_avg_pool", {}, {{{2, 70000, 3}}}});
  expect_right({"softmax", {}, {{{300000, 4}}}});
}

TEST_F(LibraryCalls, MaxPoolingKeepsNanAndInfinity) {
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    for (const double value : {kNaN, kInfinity}) {
      const TrialOperand x{.shape = {2, 8, 6, 6}, .recipe = {Distribution::kConstant, value}};
      SCOPED_TRACE(value);
      expect_right({"max_pool", {{"kernel", number(2)}}, {x}, dtype});
    }
  }
}

TEST_F(LibraryCalls, SplitsMoreThan2To31Elements) {
  if (!has_room_for(int64_t{12} << 30)) GTEST_SKIP() << "needs 12 GiB";
  const Trial trial{"conv", {}, {{{34, 1, 1024, 1024}}, {{64, 1, 1, 1}}, {{64}}}, DType::kFloat16};
  EXPECT_EQ(expect_right(trial).substituted(), "2 calls over the batch");
}

TEST_F(LibraryCalls, MultipliesWithoutCublasLt) {
  cuda::Session session(0, {});
  const Runner runner = [&](const Call& call, const Tuning& tuning) {
    return cuda::run_in_library(cuda::run_matmul_without_lt, session, call, tuning);
  };
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kFloat16}) {
    for (const Lie lie : {Lie::kRows, Lie::kReversed, Lie::kPaddedRows, Lie::kChannelsLast}) {
      for (const Trial& trial :
           {Trial{"gemm", {{"beta", 2.0}}, {{{5, 7}, lie}, {{7, 9}}, {{9}}}, dtype},
            Trial{"matmul", {}, {{{3, 5, 7}}, {{3, 7, 9}, lie}}, dtype, lie}}) {
        const TrialResult result = run(trial, session.device(), runner);
        expect_right(trial, result);
        EXPECT_EQ(result.launch.library, "cuBLAS");
      }
    }
  }
}

TEST_F(LibraryCalls, RunningOutOfMemoryIsExplainedAndSurvived) {
  Memory& memory = backend().device().memory();
  EXPECT_THROW(memory.allocate(int64_t{1} << 50), OutOfMemory);
  EXPECT_TRUE(fails_with([&] { memory.allocate(4'000'000'000'000); },
                         {"out of GPU memory", "4 TB wanted", "are free"}));
  expect_right(plain_conv());
}

TEST_F(LibraryCalls, ThreadsMoveChunksAtOnce) {
  Memory& memory = backend().device().memory();
  parallel_for(64, [&](int64_t item, int /*slot*/) {
    const Buffer staging = memory.allocate_staging(kChunkBytes);
    const Buffer first = memory.allocate(kChunkBytes);
    const Buffer second = memory.allocate(kChunkBytes);
    const std::span bytes(staging.get(), kChunkBytes);
    std::fill(bytes.begin(), bytes.end(), static_cast<std::byte>(item));
    memory.upload(first.get(), bytes);
    memory.copy(second.get(), first.get(), kChunkBytes);
    memory.fill(second.get(), 200, 10);
    memory.download(bytes, second.get());
    EXPECT_EQ(std::count(bytes.begin(), bytes.end(), static_cast<std::byte>(item)),
              kChunkBytes - 10);
  });
}

}  // namespace
}  // namespace firstdiff::testing
