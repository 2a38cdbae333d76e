// Files here are built byte by byte. tests/cli/test_array_files.py has those that NumPy writes.
#include "formats/arrays/array_files.h"

#include <gtest/gtest.h>
#include <zlib.h>

#include <numeric>

#include "base/enum_names.h"
#include "base/error.h"
#include "formats/arrays/npy.h"
#include "tests/support/files.h"

namespace firstdiff {
namespace {

using namespace std::string_literals;
using testing::fails_with;
using Values = std::vector<double>;

std::string little(uint64_t value, size_t width) {
  std::string bytes;
  for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string npy_file(const std::string& descr, const std::string& shape, const std::string& data,
                     bool fortran = false, char version = 1) {
  const std::string header = text("{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}\n", descr,
                                  fortran ? "True" : "False", shape);
  return "\x93NUMPY"s + version + '\0' + little(header.size(), version == 1 ? 2 : 4) + header +
         data;
}

std::string raw_deflate(const std::string& data) {
  uLongf size = compressBound(data.size());
  std::string packed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
            reinterpret_cast<const Bytef*>(data.data()), data.size(), 1);
  return packed.substr(2, size - 6);  // Without zlib's own header and checksum.
}

std::string zip_file(const std::map<std::string, std::string>& files, bool deflated, bool zip64) {
  std::string body;
  std::string directory;
  const auto narrow = [&](size_t value) { return little(zip64 ? 0xFFFFFFFF : value, 4); };
  for (const auto& [name, data] : files) {
    const std::string packed = deflated ? raw_deflate(data) : data;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size());
    const std::string extra = zip64 ? little(1, 2) + little(24, 2) + little(data.size(), 8) +
                                          little(packed.size(), 8) + little(body.size(), 8)
                                    : "";
    const std::string common = little(45, 4) + little(deflated ? 8 : 0, 6) + little(crc, 4) +
                               narrow(packed.size()) + narrow(data.size()) +
                               little(name.size(), 2) + little(extra.size(), 2);
    directory += text("PK\1\2{}{}{}{}{}{}", little(45, 2), common, std::string(10, '\0'),
                      narrow(body.size()), name, extra);
    body += text("PK\3\4{}{}{}{}", common, name, extra, packed);
  }
  std::string end;
  if (zip64) {
    end = "PK\6\6" + little(44, 8) + std::string(12, '\0') + little(files.size(), 8) +
          little(files.size(), 8) + little(directory.size(), 8) + little(body.size(), 8) +
          "PK\6\7" + little(0, 4) + little(body.size() + directory.size(), 8) + little(1, 4);
  }
  end += "PK\5\6" + little(0, 4) + little(files.size(), 2) + little(files.size(), 2) +
         narrow(directory.size()) + narrow(body.size()) + little(0, 2);
  return body + directory + end;
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  return little(header.size(), 8) + header + data;
}

class ArrayFile : public ::testing::Test {
 protected:
  ArrayPtr npy(const std::string& contents) { return open_npy(folder.write("a.npy", contents)); }
  auto arrays(const std::string& contents) { return open_arrays(folder.write("many", contents)); }

  testing::ScratchFolder folder;
};

TEST_F(ArrayFile, EveryDTypeRoundTripsThroughNpy) {
  for (const std::string& name : all_names<DType>()) {
    const auto dtype = parse_name<DType>(name, "dtype");
    const double low = dtype == DType::kFloat8E8M0 ? 0x1p-127 : 0;
    const Values values{low, 1, 1, low, low, 1};
    DType in_file = dtype == DType::kFloat4Pair ? DType::kUInt8 : dtype;
    if (dtype == DType::kBFloat16 || is_float8(dtype)) in_file = DType::kFloat32;
    write_npy(folder / "a.npy", *array_from_values({dtype, {2, 3}}, values));
    const ArrayPtr array = open_npy(folder / "a.npy");
    EXPECT_EQ(array->type(), (TensorType{in_file, {2, 3}}));
    EXPECT_EQ(read_values(*array), values) << name;
  }
}

TEST_F(ArrayFile, WritesScalarsEmptyArraysAndSeveralChunks) {
  for (const Shape& shape : {Shape{}, Shape{0, 4}, Shape{kChunkBytes / 8 + 3}}) {
    Values values(static_cast<size_t>(element_count(shape)));
    std::iota(values.begin(), values.end(), 7);
    write_npy(folder / "a.npy", *array_from_values({DType::kFloat64, shape}, values));
    EXPECT_EQ(open_npy(folder / "a.npy")->type().shape, shape);
    EXPECT_EQ(read_values(*open_npy(folder / "a.npy")), values);
  }
}

TEST_F(ArrayFile, AFailedWriteNamesItsCause) {
  const ArrayPtr array = array_from_values({DType::kFloat32, {}}, Values{1});
  EXPECT_TRUE(fails_with([&] { write_npy("/dev/full", *array); }, {"No space left"}));
  EXPECT_TRUE(fails_with([&] { write_npy(folder / "no/a.npy", *array); }, {"No such file"}));
}

TEST_F(ArrayFile, ReadsEveryNpyVersionAndOrder) {
  const std::string big_endian = "\0\1\0\2\0\3\0\4\0\5\1\0"s;
  for (const int version : {1, 2, 3}) {
    const auto read = [&](const std::string& shape, bool fortran) {
      return read_values(
          *npy(npy_file("'>i2'", shape, big_endian, fortran, static_cast<char>(version))));
    };
    EXPECT_EQ(read("(2, 3)", false), (Values{1, 2, 3, 4, 5, 256}));
    EXPECT_EQ(read("(2L, 1L, 3L)", true), (Values{1, 3, 5, 2, 4, 256}));
  }
  EXPECT_EQ(read_values(*npy(npy_file("'|u1'", "(2, 2)", "\1\2\3\4", true))), (Values{1, 3, 2, 4}));
}

TEST_F(ArrayFile, ExplainsBadNpyFiles) {
  const std::vector<std::pair<std::string, std::string_view>> cases{
      {"", "is empty"},
      {"1,2,3\n", "not an npy file"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {npy_file("'|u1'", "(3,)", "\1\2"), "truncated"},
      {npy_file("'|u1'", "(1,)", "\1\2"), "has 2 bytes of values"},
      {npy_file("'|u1'", "(-1,)", ""), "'shape'"},
      {npy_file("'|u1'", "(4294967296, 4294967296)", ""), "more elements"},
      {npy_file("'|u1'", "(1,1,1,1,1,1,1,1,1)", "\1"), "9 dimensions"},
      {npy_file("'|O'", "(1,)", ""), "pickled"},
      {npy_file("'<c8'", "(0,)", ""), "'<c8'"},
      {npy_file("[('a', '<f4')]", "(0,)", ""), "records"},
      {npy_file("'|u1'", "()", "\1", false, 4), "version 4"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(fails_with([&] { npy(bad.first); }, {bad.second}));
  EXPECT_TRUE(fails_with([&] { open_npy(folder / "absent.npy"); }, {"absent.npy", "No such file"}));
  EXPECT_TRUE(fails_with([&] { open_npy(folder.path()); }, {"a folder"}));
}

// Cutting the archive anywhere, or changing any byte, gives an error or the right values.
TEST_F(ArrayFile, NpzIsReadAndItsDamageNeverChangesValues) {
  const std::string name = "/layer1/Conv:0";
  for (const int kind : {0, 1, 2, 3}) {
    const std::string good = zip_file({{name + ".npy", npy_file("'|u1'", "(3,)", "\1\2\3")}},
                                      kind % 2 == 1, kind / 2 == 1);
    ASSERT_EQ(read_values(*arrays(good).at(name)), (Values{1, 2, 3}));
    size_t refused = 0;
    for (size_t at = 0; at < good.size(); ++at) {
      EXPECT_THROW(arrays(good.substr(0, at)), Error);
      std::string bad = good;
      bad[at] = static_cast<char>(~bad[at]);
      try {
        for (const auto& entry : arrays(bad)) {
          EXPECT_EQ(read_values(*entry.second), (Values{1, 2, 3}));
        }
      } catch (const Error&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, good.size() / 3);
  }
}

TEST_F(ArrayFile, ChecksTheCrcOfAStoredEntryBeforeGivingAnyOfIt) {
  std::string zip = zip_file({{"x.npy", npy_file("'|u1'", "(5,)", "hello")}}, false, false);
  zip[zip.find("hello") + 4] = '!';
  EXPECT_TRUE(fails_with([&] { read_value(*arrays(zip).at("x"), 0); }, {"'x.npy'", "CRC"}));
}

TEST_F(ArrayFile, ReadsALargeCompressedEntryInAnyOrder) {
  const int64_t size = 33 * kChunkBytes;
  std::string data(static_cast<size_t>(size), '\0');
  data.front() = 5;
  data.back() = 9;
  const ArrayPtr array =
      arrays(zip_file({{"x.npy", npy_header({DType::kUInt8, {size}}) + data}}, true, false))
          .at("x");
  EXPECT_EQ(read_value(*array, size - 1), 9);
  array->release();
  EXPECT_EQ(read_value(*array, 0), 5);
}

TEST_F(ArrayFile, ManyEntriesKeepNoFileOpen) {
  std::map<std::string, std::string> files;
  for (size_t i = 0; i < 2000; ++i)
    files[text("{}.npy", i)] = npy_file("'<u2'", "()", little(i, 2));
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_files();
  const auto all = arrays(zip_file(files, true, false));
  ASSERT_EQ(all.size(), files.size());
  for (const auto& [name, array] : all) ASSERT_EQ(read_value(*array, 0), std::stoi(name));
  EXPECT_EQ(open_files(), before);
}

TEST_F(ArrayFile, ReadsSafetensorsAndExplainsBadOnes) {
  const auto file = [](const std::string& dtype, const std::string& offsets) {
    return safetensors_file(
        text(
            R"({{"__metadata__": {{}}, "w": {{"dtype": "{}", "shape": [2], "data_offsets": {}}}}})",
            dtype, offsets),
        "?\x80\x3F\x00\xC0"s);
  };
  const auto all = arrays(file("BF16", "[1, 5]"));
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(read_values(*all.at("w")), (Values{1, -2}));
  EXPECT_EQ(read_values(*arrays(file("F8_E4M3", "[3, 5]")).at("w")), (Values{0, -2}));
  EXPECT_EQ(arrays(file("F4", "[0, 1]")).at("w")->type(), (TensorType{DType::kFloat4Pair, {1}}));
  EXPECT_TRUE(fails_with([&] { arrays(file("BF16", "[2, 6]")); }, {"'w'", "truncated"}));
  EXPECT_TRUE(fails_with([&] { arrays(file("BF16", "[0, 5]")); }, {"takes 4 bytes"}));
  EXPECT_TRUE(fails_with([&] { arrays(file("F6_E2M3", "[0, 2]")); }, {"F6_E2M3"}));
  EXPECT_TRUE(fails_with([&] { arrays(file("U8", "[0, 2]").substr(0, 20)); }, {"truncated"}));
}

TEST_F(ArrayFile, AFolderNamesItsArraysByRelativePath) {
  EXPECT_TRUE(fails_with([&] { open_arrays(folder.path()); }, {"no .npy file"}));
  folder.write("fc.weight.npy", npy_file("'|u1'", "()", "\1"));
  folder.write("block/out.npy", npy_file("'|u1'", "()", "\2"));
  folder.write("README", "not an array");
  const auto all = open_arrays(folder.path() / "");
  ASSERT_EQ(all.size(), 2U);
  EXPECT_EQ(read_value(*all.at("fc.weight"), 0), 1);
  EXPECT_EQ(read_value(*all.at("block/out"), 0), 2);
  EXPECT_TRUE(fails_with([&] { ArrayFiles().open(folder.path(), "fc.wieght"); },
                         {"did you mean 'fc.weight'"}));
}

}  // namespace
}  // namespace firstdiff
