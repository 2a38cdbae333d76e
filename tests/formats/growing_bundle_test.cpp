// Recordings that are described as they grow, until they meet a limit.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstdlib>

#include "base/error.h"
#include "tests/formats/bundle_example.h"
#include "tests/formats/manifest_text.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

void grow(Recording& recording, const std::string& arguments = "{}") {
  const std::string name = text("layer{}", recording.layers.size());
  const TensorId id = recording.graph.add_tensor(name, {DType::kInt8, {1000}});
  recording.graph.layers.push_back({.name = name,
                                    .op = kOpaque,
                                    .outputs = {{id}},
                                    .framework = FrameworkCall{arguments, 0, 0, {0}}});
  recording.tensors.emplace_back(TensorRecord{{static_cast<uint64_t>(id)}});
  recording.layers.push_back({.status = LayerStatus::kRan});
}

TEST(GrowingBundle, AManifestOfManyChunksReadsBackHoweverWellItShrinks) {
  const ScratchFolder folder;
  BundleWriter writer(folder / "b.h5");
  Recording recording;
  for (int i = 0; i < 4000; ++i) {
    grow(recording, std::string(i == 7 ? 20'000'000 : 10, 'a'));
    if (i < 3990) writer.describe(recording);
  }
  writer.finish(recording);
  const Bundle bundle(folder / "b.h5");
  EXPECT_TRUE(bundle.recording() == recording);
  const std::vector<Layer>& layers = bundle.recording().graph.layers;
  EXPECT_EQ(&layers.front().framework->arguments.str(), &layers.back().framework->arguments.str());
  EXPECT_LT(std::filesystem::file_size(folder / "b.h5"), 4000 * 60);
}

TEST(GrowingBundle, EachLimitLeavesWhatTheReaderTakes) {
  const std::vector<std::pair<ManifestLimits, const char*>> cases{
      {{.bytes = 8'560'000}, "8560000 bytes"},
      {{.values = 20'000}, "20000 values"},
      {{.layers = 200}, "200 layers"},
      {{.items = 300}, "300 tensors"}};
  for (const auto& [limits, cause] : cases) {
    ManifestWriter writer(limits);
    Recording recording;
    const auto fill = [&] {
      while (true) {
        grow(recording);
        recording.graph.outputs.push_back(std::ssize(recording.tensors) - 1);
        writer.describe(recording, [](int64_t /*bytes*/) {});
      }
    };
    EXPECT_TRUE(fails_with(fill, {"the limit of", cause}));
    truncate_recording(recording, writer.described());
    EXPECT_GT(recording.layers.size(), 50);
    grow(recording);  // As the layer that says what is missing.
    EXPECT_TRUE(manifest_from(text_of(writer.finish(recording)), limits).recording == recording);
  }
}

TEST(GrowingBundle, TheReaderStopsAtEachLimit) {
  Manifest manifest;
  for (int i = 0; i < 100; ++i) grow(manifest.recording);
  const std::string source = manifest_text(manifest);
  EXPECT_NO_THROW(manifest_from(source, {.values_at_once = 100, .layers = 100, .items = 100}));
  const std::vector<std::pair<ManifestLimits, const char*>> cases{
      {{.values = 1000}, "more than 1000 values"},
      {{.values_at_once = 20}, "20 values in one place"},
      {{.layers = 99}, "more than 99 layers"},
      {{.items = 99}, "more than 99 storages"}};
  for (const auto& [limits, cause] : cases)
    EXPECT_TRUE(fails_with([&, limits = limits] { manifest_from(source, limits); }, {cause}));
}

TEST(GrowingBundle, ALayerThatTheReaderWouldRefuseIsNotTaken) {
  const ScratchFolder folder;
  BundleWriter writer(folder / "b.h5");
  Recording recording;
  grow(recording);
  writer.describe(recording);
  grow(recording);
  recording.graph.tensors.back().offset = 1;
  EXPECT_TRUE(fails_with([&] { writer.describe(recording); }, {"does not fit its storage"}));
  truncate_recording(recording, writer.described());
  writer.finish(recording);
  EXPECT_EQ(Bundle(folder / "b.h5").recording().layers.size(), 1);
}

bool finishes_under_size_limit(const std::filesystem::path& path, rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = bytes;
  setrlimit(RLIMIT_FSIZE, &limit);
  BundleWriter writer(path, DiskSpace::kReservedAhead);
  Recording recording;
  const auto fill = [&] {
    for (uint64_t seed = 0;; ++seed) {
      grow(recording);
      recording.tensors.back()->stored = Stored::kAll;
      recording.tensors.back()->dataset =
          writer.write("t", *random_bits({DType::kInt8, {1000}}, seed));
      writer.describe(recording);
    }
  };
  if (!fails_with(fill, {"file size limit"})) return false;
  truncate_recording(recording, writer.described());
  writer.finish(recording);
  return !recording.layers.empty() && Bundle(path).recording() == recording;
}

[[noreturn]] void finish_under_size_limits(const std::filesystem::path& path) {
  for (const rlim_t bytes : {100'000, 300'000, 1'000'000, 8'000'000}) {
    if (!finishes_under_size_limit(path, bytes)) std::exit(1);
  }
  std::exit(0);
}

TEST(GrowingBundleDeathTest, ReservedRoomSufficesToFinish) {
  const ScratchFolder folder;
  EXPECT_EXIT(finish_under_size_limits(folder / "b.h5"), ::testing::ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace firstdiff::testing
