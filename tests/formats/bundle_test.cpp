#include "formats/bundle/bundle.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstdlib>

#include "base/enum_names.h"
#include "base/error.h"
#include "base/parallel.h"
#include "tests/formats/bundle_example.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

TEST(Bundle, KeepsTheRecordingAndItsValues) {
  const ScratchFolder folder;
  write_example(folder / "b.h5");
  const Bundle bundle(folder / "b.h5");
  EXPECT_TRUE(bundle.recording() == example_recording());
  EXPECT_EQ(read_bytes(*bundle.values(1)), read_bytes(*example_weight()));
  EXPECT_EQ(read_bytes(*bundle.sample(3)), read_bytes(*example_sample()));
  for (const TensorId tensor : {0, 2, 3, 4}) EXPECT_EQ(bundle.values(tensor), nullptr);
  for (const TensorId tensor : {0, 1, 2, 4}) EXPECT_EQ(bundle.sample(tensor), nullptr);
}

TEST(Bundle, KeepsEveryBitOfEveryDTypeAndSize) {
  std::vector<ArrayPtr> arrays;
  for (const std::string& name : all_names<DType>()) {
    for (const Shape& shape : {Shape{}, Shape{3, 0}, Shape{64}, Shape{7, 31}}) {
      arrays.push_back(random_bits({parse_name<DType>(name, "dtype"), shape}, arrays.size()));
    }
  }
  for (const DType dtype : {DType::kInt8, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const int64_t chunk = kChunkBytes / size_of(dtype);
    for (const int64_t count : {chunk, 2 * chunk + 1}) {
      arrays.push_back(random_bits({dtype, {count}}, arrays.size()));
    }
  }
  const ScratchFolder folder;
  write_sources(folder / "b.h5", arrays);
  const Bundle bundle(folder / "b.h5");
  for (TensorId id = 0; id < std::ssize(arrays); ++id) {
    SCOPED_TRACE(type_text(arrays[id]->type()));
    EXPECT_TRUE(bundle.values(id)->type() == arrays[id]->type());
    EXPECT_TRUE(read_bytes(*bundle.values(id)) == read_bytes(*arrays[id]));
  }
}

TEST(Bundle, ArraysOutliveItAndServeAnyRangeFromAnyThread) {
  const ScratchFolder folder;
  const int64_t size = 3 * kChunkBytes + 40;
  const ArrayPtr written = random_bits({DType::kFloat32, {size / 4}}, 5);
  write_sources(folder / "b.h5", {written});
  const ArrayPtr stored = Bundle(folder / "b.h5").values(0);
  std::filesystem::remove(folder / "b.h5");

  const std::vector<std::pair<int64_t, int64_t>> ranges{
      {0, 4},        {4, 4},   {kChunkBytes - 3, 7}, {kChunkBytes, kChunkBytes}, {5, size - 6},
      {size - 4, 4}, {size, 0}};
  parallel_for(4 * std::ssize(ranges), [&](int64_t item, int /*slot*/) {
    const auto [offset, count] = ranges[item % ranges.size()];
    std::vector<std::byte> expected(count);
    std::vector<std::byte> found(count);
    written->read(offset, expected);
    stored->read(offset, found);
    EXPECT_TRUE(found == expected) << count << " bytes at " << offset;
    if (item % 3 == 0) stored->release();
  });
  std::vector<std::byte> piece(8);
  EXPECT_TRUE(fails_with([&] { stored->read(size - 4, piece); }, {"read of 8 bytes"}));
  EXPECT_TRUE(fails_with([&] { stored->read(-4, piece); }, {"at -4"}));
}

TEST(Bundle, TensorsOfOneDTypeAndLengthMayShareADataset) {
  const ScratchFolder folder;
  Recording recording = example_recording();
  const TensorId twin = recording.graph.add_tensor("twin", {DType::kFloat32, {41, 1}});
  recording.graph.sources.push_back({twin});
  recording.tensors.push_back(recording.tensors[1]);
  write_example(folder / "b.h5", recording);
  const ArrayPtr values = Bundle(folder / "b.h5").values(twin);
  EXPECT_EQ(values->type().shape, (Shape{41, 1}));
  EXPECT_EQ(read_bytes(*values), read_bytes(*example_weight()));
}

TEST(Bundle, CompressesAndSpendsLittleOnSmallTensors) {
  const ScratchFolder folder;
  // Floats in [1, 2) share their top byte, so a quarter must go.
  std::vector<double> values(1 << 18);
  for (uint32_t state = 1; double& value : values) {
    state = state * 1664525 + 1013904223;
    value = 1 + state * 0x1p-32;
  }
  write_sources(folder / "a.h5", {array_from_values({DType::kFloat32, {1 << 18}}, values)});
  EXPECT_LT(std::filesystem::file_size(folder / "a.h5"), kChunkBytes * 0.76);

  write_sources(folder / "b.h5", std::vector(500, random_bits({DType::kFloat32, {}}, 1)));
  EXPECT_LT(std::filesystem::file_size(folder / "b.h5"), 500 * 600);
}

TEST(Bundle, HoldsNoTimeAndNoPath) {
  const ScratchFolder folder;
  write_example(folder / "first.h5");
  const std::string bytes = read_file(folder / "first.h5");
  EXPECT_EQ(bytes.find("first.h5"), std::string::npos);
  // In an object header, the flags follow the signature and a version; this one announces times.
  constexpr char kTimesFlag = 0x20;
  int headers = 0;
  for (size_t at = 0; (at = bytes.find("OHDR", at + 1)) != std::string::npos; ++headers) {
    EXPECT_EQ(bytes[at + 5] & kTimesFlag, 0);
  }
  EXPECT_EQ(headers, 5);  // Two groups, two tensors and the manifest.
}

TEST(BundleWriter, PassesOnErrorsOfTheSourceAndStaysUsable) {
  const ScratchFolder folder;
  BundleWriter writer(folder / "b.h5");
  const ChunkSource faulting = [](int64_t, int64_t, int) -> std::span<const std::byte> {
    fail<DeviceFault>("illegal address");
  };
  EXPECT_THROW(writer.write("y", {DType::kInt8, {3 * kChunkBytes}}, faulting), DeviceFault);
  const ChunkSource empty = [](int64_t, int64_t, int) { return std::span<const std::byte>(); };
  EXPECT_TRUE(fails_with([&] { writer.write("y", {DType::kInt8, {3}}, empty); }, {"0 bytes"}));
  writer.finish({.producer = "after the fault"});
  EXPECT_EQ(Bundle(folder / "b.h5").recording().producer, "after the fault");
  EXPECT_TRUE(fails_with([&] { writer.finish({}); }, {"already finished"}));
}

TEST(BundleWriter, NamesAFullDisk) {
  EXPECT_TRUE(fails_with([] { write_example("/dev/full"); }, {"the bundle", "disk is full"}));
}

// Tries limits that strike in a tensor, in the manifest and while closing, then exits normally, so
// that HDF5's exit handlers run.
[[noreturn]] void write_under_size_limits(const std::filesystem::path& path, rlim_t needed) {
  bool all_refused = true;
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit original = limit;
  for (rlim_t shortfall = 1; shortfall <= needed; shortfall += 97) {
    limit.rlim_cur = needed - shortfall;
    setrlimit(RLIMIT_FSIZE, &limit);
    all_refused = all_refused && fails_with([&] { write_example(path); }, {"file size limit"});
  }
  setrlimit(RLIMIT_FSIZE, &original);
  write_example(path);
  std::exit(all_refused ? 0 : 1);
}

TEST(BundleWriterDeathTest, SurvivesAFileSizeLimit) {
  const ScratchFolder folder;
  write_example(folder / "whole.h5");
  const auto needed = std::filesystem::file_size(folder / "whole.h5");
  EXPECT_EXIT(write_under_size_limits(folder / "b.h5", needed), ::testing::ExitedWithCode(0), "^$");
  EXPECT_EQ(read_file(folder / "b.h5"), read_file(folder / "whole.h5"));
}

struct Inconsistency {
  void (*spoil)(Recording&);
  const char* words;
};

TensorRecord& record_of(Recording& recording, TensorId id) { return recording.tensors[id].value(); }
Finding& finding_of(Recording& recording) { return recording.layers[0].finding; }

// The reader applies the same checks; BundleDamage.ManifestIsChecked shows that it does.
TEST(BundleWriter, RefusesARecordingThatDisagreesWithItself) {
  using R = Recording;
  const std::vector<Inconsistency> cases{
      {[](R& r) { r.graph.layers[0].inputs[0] = 9; }, "tensor 9"},
      {[](R& r) { r.graph.storages.push_back({.bytes = -1}); }, "storage 4 has -1 bytes"},
      {[](R& r) { r.graph.storages[0].device = -1; }, "on device -1"},
      {[](R& r) { r.tensors.pop_back(); }, "records for 4 and 1"},
      {[](R& r) { r.layers.clear(); }, "records for 5 and 0"},
      {[](R& r) { r.tensors[0].reset(); }, "source 'x' has no record"},
      {[](R& r) { r.graph.sources[0].recipe.reset(); }, "'x' has neither a recipe"},
      {[](R& r) { r.tensors[3].reset(); }, "output 'y' has no record"},
      {[](R& r) { record_of(r, 3).digests.clear(); }, "1 chunk but 0 digests"},
      {[](R& r) { record_of(r, 3).dataset.clear(); }, "has no dataset"},
      {[](R& r) { record_of(r, 3).stored = Stored::kNothing; }, "is not stored"},
      {[](R& r) { record_of(r, 1).stored = Stored::kSample; }, "too small"},
      {[](R& r) { record_of(r, 3).stored = Stored::kAll; }, "needs float16 50x40"},
      {[](R& r) { r.graph.tensors[1].type.dtype = DType::kInt32; }, "holds float32 41"},
      {[](R& r) { record_of(r, 1).dataset = "tensors/7"; }, "'tensors/7', which is absent"},
      {[](R& r) { r.layers[0].input_digests.pop_back(); }, "3 inputs but 2 input digests"},
      {[](R& r) { finding_of(r).failing = 2001; }, "2001 failing elements of 2000"},
      {[](R& r) { finding_of(r).first_failures[0].place.output = 2; }, "output 2 of 2"},
      {[](R& r) {
         finding_of(r).worst = JudgedElement{{0, 2000}};
       },
       "element 2000 of 'y'"},
      {[](R& r) {
         finding_of(r).first_nonfinite = Place{1, -1};
       },
       "element -1 of 'scratch'"},
      {[](R& r) { finding_of(r).evidence[0].operand = 1; }, "operand 1"},
      {[](R& r) { finding_of(r).evidence[0].operand = 5; }, "operand 5"},
      {[](R& r) { finding_of(r).evidence[0].bits.clear(); }, "1 offset but 0 values"},
      {[](R& r) { finding_of(r).evidence[0].offsets[0] = 40; }, "offset 40 of 'w_rows'"},
  };
  const ScratchFolder folder;
  for (const Inconsistency& inconsistency : cases) {
    Recording recording = example_recording();
    inconsistency.spoil(recording);
    EXPECT_TRUE(
        fails_with([&] { write_example(folder / "b.h5", recording); }, {inconsistency.words}));
  }
}

TEST(BundleWriter, AcceptsACrashedLayerWithoutOutputs) {
  Recording recording = example_recording();
  recording.layers[0] = {.status = LayerStatus::kCrashed};
  recording.tensors[3].reset();
  const ScratchFolder folder;
  write_example(folder / "b.h5", recording);
  EXPECT_TRUE(Bundle(folder / "b.h5").recording() == recording);
}

}  // namespace
}  // namespace firstdiff::testing
