// Zip files that we write, and the bundles in them. tests/cli/test_zips.py has those of other
// tools.
#include <gtest/gtest.h>

#include "base/pending_file.h"
#include "base/text.h"
#include "formats/arrays/array_files.h"
#include "formats/core/bytes.h"
#include "formats/zip/zip_entry.h"
#include "formats/zip/zip_writer.h"
#include "tests/formats/bundle_example.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

class Zip : public ::testing::Test {
 protected:
  Zip() { write_example(bundle); }

  void pack(const std::vector<std::string>& bundle_names, bool deflate) const {
    ZipWriter zip(path);
    zip.add_text("README.txt", "Read me.\n");
    for (const std::string& name : bundle_names) zip.add_file(name, bundle, deflate);
    zip.add("data/w.npy", *npy_file_bytes(example_weight()), deflate);
    zip.finish();
  }

  [[nodiscard]] ::testing::AssertionResult is_refused(std::string_view cause) const {
    return fails_with([&] { const Bundle opened(path); }, {path.native(), cause});
  }

  ScratchFolder folder;
  std::filesystem::path bundle = folder / "b.h5";
  std::filesystem::path path = folder / "download";
};

TEST_F(Zip, EntriesOfAnySizeRoundTripThroughAPendingFile) {
  std::vector<ArrayPtr> contents;
  for (const int64_t size : {int64_t{0}, int64_t{1}, kChunkBytes, kChunkBytes + 1}) {
    contents.push_back(random_bits(bytes_type(size), 1));
  }
  PendingFile pending(path, false);
  ZipWriter zip(pending.path());
  for (size_t i = 0; i < 2 * contents.size(); ++i) {
    zip.add(text("données/{}", i), *contents[i / 2], i % 2 == 1);
  }
  zip.finish();
  pending.publish();

  const std::vector<ZipEntry> entries = list_zip(file_bytes(path), "zip");
  ASSERT_EQ(entries.size(), 2 * contents.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    EXPECT_EQ(entries[i].name, text("données/{}", i));
    EXPECT_EQ(entries[i].deflated, i % 2 == 1);
    EXPECT_TRUE(read_bytes(*ZipUnpacker().open(entries[i], "entry")) ==
                read_bytes(*contents[i / 2]));
  }
}

TEST_F(Zip, BadNamesAndFailedWritesAreErrors) {
  ZipWriter zip(path);
  for (const char* name : {"", "/etc/a", "a/../../b", "a\\b", "a/", "a\n"}) {
    EXPECT_TRUE(fails_with([&] { zip.add_text(name, ""); }, {"not a plain relative path"})) << name;
  }
  zip.add_text("a", "");
  EXPECT_TRUE(fails_with([&] { zip.add_text("a", ""); }, {"already has an entry 'a'"}));
  EXPECT_TRUE(fails_with([] { ZipWriter("/dev/full").add_text("a", ""); }, {"No space left"}));
}

TEST_F(Zip, AnNpyFileCanBeReadFromAnyByte) {
  const ArrayPtr bytes = npy_file_bytes(random_bits({DType::kBFloat16, {3, 5}}, 1));
  const std::string whole = read_text(*bytes, 0, kChunkBytes);
  EXPECT_EQ(open_npy(folder.write("a.npy", whole))->type(), (TensorType{DType::kFloat32, {3, 5}}));
  for (size_t at = 0; at < whole.size(); ++at) {
    ASSERT_EQ(read_text(*bytes, static_cast<int64_t>(at), 7), whole.substr(at, 7)) << at;
  }
}

TEST_F(Zip, ItsBundleOpensUnderAnyName) {
  for (const bool deflate : {false, true}) {
    for (const char* name : {"bundle.h5", "a folder/renamed"}) {
      pack({name}, deflate);
      const Bundle opened(path);
      EXPECT_TRUE(opened.recording() == example_recording());
      EXPECT_TRUE(read_bytes(*opened.values(1)) == read_bytes(*example_weight()));
    }
  }
}

TEST_F(Zip, ItMustHoldExactlyOneBundle) {
  pack({}, false);
  EXPECT_TRUE(is_refused("no bundle in it, only 'README.txt', 'data/w.npy'"));
  pack({"a.h5", "b"}, true);
  EXPECT_TRUE(is_refused("several bundles: 'a.h5', 'b'"));
  ZipWriter(path).finish();
  EXPECT_TRUE(is_refused("empty zip"));
}

TEST_F(Zip, ItsBundleCannotReachIntoTheNextEntry) {
  std::filesystem::resize_file(bundle, std::filesystem::file_size(bundle) - 10);
  pack({"bundle.h5"}, false);
  EXPECT_TRUE(is_refused("is truncated"));
}

TEST_F(Zip, TheBundlesCrcIsChecked) {
  for (const bool deflate : {false, true}) {
    pack({"bundle.h5"}, deflate);
    std::string bytes = read_file(path);
    bytes.at(bytes.rfind("bundle.h5") - 30) ^= 1;  // The CRC in the directory.
    folder.write("download", bytes);
    EXPECT_TRUE(is_refused("its CRC does not match"));
  }
}

}  // namespace
}  // namespace firstdiff::testing
