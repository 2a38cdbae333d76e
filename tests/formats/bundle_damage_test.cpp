// Each test spoils a valid bundle, through HDF5 or byte by byte, and expects a refusal.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/error.h"
#include "formats/bundle/chunked_dataset.h"
#include "formats/bundle/hdf5_calls.h"
#include "formats/bundle/manifest.h"
#include "formats/bundle/opened_file.h"
#include "tests/formats/bundle_example.h"
#include "tests/formats/manifest_text.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

constexpr const char* kWeightDataset = "tensors/000000";

class BundleDamage : public ::testing::Test {
 protected:
  BundleDamage() { write_example(path); }

  void edit(const std::function<void(H5::H5File&)>& change) const {
    with_hdf5([&] {
      H5::H5File file(path.string(), H5F_ACC_RDWR);
      change(file);
    });
  }

  void replace_manifest(const std::string& source) const {
    edit([&](H5::H5File& file) {
      file.unlink(kManifestDataset);
      const auto layout = DatasetLayout::for_values(DType::kUInt8, std::ssize(source));
      ChunkedDataset dataset;
      dataset.create(file, kManifestDataset, layout);
      ChunkEncoder encoder;
      int64_t checksum = 0;
      for (int64_t chunk = 0; chunk < layout.chunks(); ++chunk) {
        const auto piece =
            std::span(source).subspan(chunk * kChunkBytes, layout.bytes_in_chunk(chunk));
        const auto frame = encoder.encode(std::as_bytes(piece), layout.format());
        dataset.write_frame(chunk, frame);
        checksum += manifest_checksum_term(chunk, frame_checksum(frame));
      }
      write_attribute(dataset.object(), kChecksumAttribute, checksum);
    });
  }

  /// HDF5 must stay silent, too.
  [[nodiscard]] ::testing::AssertionResult is_refused(std::string_view cause) const {
    ::testing::internal::CaptureStderr();
    auto result = fails_with([&] { const Bundle bundle(path); }, {path.native(), cause});
    EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
    return result;
  }

  ScratchFolder folder;
  std::filesystem::path path = folder / "b.h5";
};

TEST_F(BundleDamage, OtherFilesAreNamedForWhatTheyAre) {
  folder.write("b.h5", "");
  EXPECT_TRUE(is_refused("empty"));
  folder.write("b.h5", "<!DOCTYPE html>");
  EXPECT_TRUE(is_refused("not an HDF5 file"));
  with_hdf5([&] { H5::H5File(path.string(), H5F_ACC_TRUNC).createGroup("model_weights"); });
  EXPECT_TRUE(is_refused("an HDF5 file, but not a firstdiff bundle"));
  std::filesystem::remove(path);
  EXPECT_TRUE(is_refused("No such file"));
  std::filesystem::create_directory(path);
  EXPECT_TRUE(is_refused("a folder"));
}

TEST_F(BundleDamage, TruncationIsNamed) {
  const size_t size = std::filesystem::file_size(path);
  for (const size_t kept : std::initializer_list<size_t>{size - 1, size / 2, 48, 47, 8, 3}) {
    std::filesystem::resize_file(path, kept);
    EXPECT_TRUE(is_refused("is truncated")) << kept;
  }
}

TEST_F(BundleDamage, AnUnfinishedFileIsNoBundle) {
  BundleWriter(path).write("w", *example_weight());
  EXPECT_TRUE(is_refused("its manifest: it is missing"));
}

TEST_F(BundleDamage, ANewerVersionIsRefused) {
  edit([](H5::H5File& file) {
    file.removeAttr(kVersionAttribute);
    write_attribute(file, kVersionAttribute, kBundleVersion + 1);
  });
  EXPECT_TRUE(is_refused("use a newer firstdiff"));
}

TEST_F(BundleDamage, OnlyVersion1HasItsNotesKnownByTheirWords) {
  Recording recording = example_recording();
  recording.notes = {"reduced from layer 1 of 4"};
  recording.stack.warnings = {"cuDNN is a mixture of files from a and b"};
  write_example(path, recording);
  EXPECT_EQ(Bundle(path).recording().notes, recording.notes);

  edit([](H5::H5File& file) {
    file.removeAttr(kVersionAttribute);
    write_attribute(file, kVersionAttribute, 1);
  });
  const Recording migrated = Bundle(path).recording();
  EXPECT_EQ(migrated.notes, (Notes{{NoteKind::kReduced, "1 of 4"}}));
  EXPECT_EQ(migrated.stack.warnings.at(0).kind, NoteKind::kMixedLibraries);
}

TEST_F(BundleDamage, LinksAreRefused) {
  edit([](H5::H5File& file) {
    file.moveLink(kWeightDataset, "moved");
    file.link("/moved", kWeightDataset);
  });
  EXPECT_TRUE(is_refused("'tensors/000000' is a soft link"));

  const auto other = folder / "other.h5";
  write_example(other);
  write_example(path);
  edit([&](H5::H5File& file) {
    file.unlink(kTensorGroup);
    check_hdf5(H5Lcreate_external(other.c_str(), kTensorGroup, file.getId(), kTensorGroup,
                                  H5P_DEFAULT, H5P_DEFAULT));
  });
  EXPECT_TRUE(is_refused("'tensors' is an external link"));
}

TEST_F(BundleDamage, OtherKindsOfStorageAreRefused) {
  const hsize_t length = 41;
  const std::string other = folder / "other.h5";
  write_example(other);
  using Creation = const H5::DSetCreatPropList&;
  const std::vector<std::pair<std::function<void(Creation)>, const char*>> cases{
      {[](Creation /*plain*/) {}, "not stored in chunks"},
      {[&](Creation list) { list.setExternal(other.c_str(), 0, 4 * length); }, "external storage"},
      {[&](Creation list) {
         const H5::DataSpace space(1, &length);
         check_hdf5(H5Pset_virtual(list.getId(), space.getId(), other.c_str(), kWeightDataset,
                                   space.getId()));
       },
       "virtual dataset"},
      {[&](Creation list) {
         list.setChunk(1, &length);
         list.setShuffle();
         list.setFilter(32001, H5Z_FLAG_OPTIONAL);
       },
       "filters"},
  };
  for (const auto& [configure, cause] : cases) {
    edit([&, configure = configure](H5::H5File& file) {
      const H5::DSetCreatPropList creation;
      configure(creation);
      file.unlink(kWeightDataset);
      file.createDataSet(kWeightDataset, H5::PredType::IEEE_F32LE, H5::DataSpace(1, &length),
                         creation);
    });
    EXPECT_TRUE(is_refused(cause));
  }
}

TEST_F(BundleDamage, DatasetsMustBeAsTheManifestSays) {
  const std::vector<std::pair<DatasetLayout, const char*>> cases{
      {{DType::kInt32, 41, 41}, "type is not float32"},
      {{DType::kFloat32, int64_t{1} << 40, 41}, "elements instead of 41"},
      {{DType::kFloat32, 41, 8}, "chunks have 8 elements"},
      {{DType::kFloat32, 41, 41}, "chunk 0 is missing"},
  };
  for (const auto& [layout, cause] : cases) {
    edit([layout = layout](H5::H5File& file) {
      file.unlink(kWeightDataset);
      ChunkedDataset().create(file, kWeightDataset, layout);
    });
    EXPECT_TRUE(is_refused(cause));
  }
  edit([](H5::H5File& file) {
    ChunkedDataset dataset;
    dataset.open(file, kWeightDataset);
    dataset.write_frame(0, std::vector<std::byte>(5000));
  });
  EXPECT_TRUE(is_refused("takes 5000 bytes"));
  edit([](H5::H5File& file) { file.unlink(kWeightDataset); });
  EXPECT_TRUE(is_refused("dataset 'tensors/000000': it is missing"));
}

TEST_F(BundleDamage, ManifestIsChecked) {
  const std::string valid = manifest_text(OpenedBundleFile(path).read_manifest());
  const auto with = [&](std::string_view from, std::string_view to) {
    return std::string(valid).replace(valid.find(from), from.size(), to);
  };
  replace_manifest(with(R"("keep")", R"("added_later":[1],"keep")"));
  EXPECT_TRUE(Bundle(path).recording() == example_recording());

  const std::vector<std::pair<std::string, const char*>> cases{
      {valid.substr(0, 100), "not valid JSON"},
      {"{}", "no recording"},
      {std::string(100000, '['), "nested more than 64 deep"},
      {valid + std::string(5'000'000, ' '), "to 5 MB, and the limit is 2000 times"},
      {with(R"("wrong")", R"("odd")"), "recording.layers[0].finding.verdict"},
      {with(R"("position":1999)", R"("position":2000)"), "element 2000"},
      {with(R"("layers_before":1)", R"("layers_before":2)"), "comes after 2 of 1 layer"},
      {with(R"("step":7,"tensor":3)", R"("step":7,"tensor":5)"), "a result names tensor 5"},
      {with(R"("checksums":[)", R"("checksums":[0,)"), "1 chunk but 2 checksums"},
      {with(R"("tensors/000000":)", R"("tensors/../x":)"), "not a name"},
  };
  for (const auto& [source, cause] : cases) {
    replace_manifest(source);
    EXPECT_TRUE(is_refused(cause));
  }
  edit([](H5::H5File& file) {
    file.unlink(kManifestDataset);
    ChunkedDataset().create(file, kManifestDataset,
                            DatasetLayout::for_values(DType::kUInt8, ManifestLimits().bytes + 1));
  });
  EXPECT_TRUE(is_refused("outside the limits of 1 to 2147483648"));
  edit([](H5::H5File& file) {
    file.removeAttr(kVersionAttribute);
    write_attribute(file, kVersionAttribute, 1);
  });
  EXPECT_TRUE(is_refused("outside the limits of 1 to 268435456"));
}

TEST_F(BundleDamage, AManifestsChunksCannotChangePlaces) {
  Recording recording = example_recording();
  recording.notes = {std::string(2 * kChunkBytes, 'a') + std::string(2 * kChunkBytes, 'b')};
  write_example(path, recording);
  edit([](H5::H5File& file) {
    ChunkedDataset dataset;
    dataset.open(file, kManifestDataset);
    dataset.expect(DatasetLayout::for_values(DType::kUInt8, dataset.elements()));
    std::array<std::vector<std::byte>, 2> buffers;
    const std::array frames{dataset.read_frame(1, buffers[0]), dataset.read_frame(3, buffers[1])};
    dataset.write_frame(1, frames[1]);
    dataset.write_frame(3, frames[0]);
  });
  EXPECT_TRUE(is_refused("its checksum is not that of its chunks"));
}

TEST_F(BundleDamage, AValidChunkInTheWrongPlaceIsDamage) {
  const TensorType type{DType::kInt8, {2 * kChunkBytes}};
  write_sources(path, {random_bits(type, 1), random_bits(type, 2)});
  edit([](H5::H5File& file) {
    ChunkedDataset dataset;
    dataset.open(file, kWeightDataset);
    dataset.expect(DatasetLayout::for_values(DType::kInt8, 2 * kChunkBytes));
    std::vector<std::byte> buffer;
    dataset.write_frame(1, dataset.read_frame(0, buffer));
  });
  {
    const Bundle bundle(path);
    EXPECT_EQ(read_value(*bundle.values(0), 7), read_value(*random_bits(type, 1), 7));
    EXPECT_TRUE(fails_with([&] { read_bytes(*bundle.values(0)); },
                           {"b.h5' is damaged", "chunk 1 of dataset 'tensors/000000'"}));
  }
  edit([](H5::H5File& file) {
    file.unlink(kWeightDataset);
    file.link("tensors/000001", H5::H5File(file), kWeightDataset);
  });
  EXPECT_TRUE(fails_with([&] { read_value(*Bundle(path).values(0), 7); }, {"is damaged"}));
}

// Some bytes are padding, so a flip may pass; but then it must not have changed anything.
TEST_F(BundleDamage, NoFlippedBitChangesWhatIsRead) {
  const std::string whole = read_file(path);
  const Recording recording = example_recording();
  size_t refused = 0;
  for (size_t at = 0; at < whole.size(); at += 3) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ 1 << at % 8);
    folder.write("b.h5", bytes);
    try {
      const Bundle bundle(path);
      ASSERT_TRUE(bundle.recording() == recording) << at;
      ASSERT_TRUE(read_bytes(*bundle.values(1)) == read_bytes(*example_weight())) << at;
      ASSERT_TRUE(read_bytes(*bundle.sample(3)) == read_bytes(*example_sample())) << at;
    } catch (const Error& error) {
      ASSERT_TRUE(mentions(error.what(), {"b.h5"})) << at;
      ++refused;
    }
  }
  EXPECT_GT(refused, whole.size() / 6);
}

[[noreturn]] void open_and_exit(const std::filesystem::path& path) {
  std::exit(fails_with([&] { const Bundle bundle(path); }, {"is damaged", "checksum"}) ? 0 : 1);
}

TEST(BundleDamageDeathTest, ADamagedHeaderLeavesTheExitQuiet) {
  ScratchFolder folder;
  write_example(folder / "b.h5");
  const std::string whole = read_file(folder / "b.h5");
  for (const size_t header : {whole.find("OHDR"), whole.rfind("OHDR")}) {
    std::string bytes = whole;
    bytes.at(header + 20) ^= 1;
    EXPECT_EXIT(open_and_exit(folder.write("b.h5", bytes)), ::testing::ExitedWithCode(0), "^$");
  }
}

}  // namespace
}  // namespace firstdiff::testing
