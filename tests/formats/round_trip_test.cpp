// Seeded properties: whatever is written, of any dtype, shape or name, reads back bit for bit.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/enum_names.h"
#include "formats/arrays/array_files.h"
#include "formats/bundle/chunk_codec.h"
#include "formats/import/model/model.h"
#include "formats/zip/zip_writer.h"
#include "tests/formats/bundle_example.h"
#include "tests/support/files.h"

namespace firstdiff::testing {
namespace {

class RoundTrip : public ::testing::Test {
 protected:
  int64_t below(int64_t end) { return static_cast<int64_t>(random() % end); }

  Shape any_shape() {
    Shape shape(static_cast<size_t>(below(kMaxRank + 1)));
    for (int64_t& size : shape) size = below(20) == 0 ? 0 : 1 + below(shape.size() > 2 ? 3 : 40);
    return shape;
  }

  ArrayPtr any_array() {
    const auto dtype = static_cast<DType>(below(std::ssize(all_names<DType>())));
    return random_bits({dtype, any_shape()}, random());
  }

  /// npy has no bfloat16, float8 or float4.
  ArrayPtr any_npy_array() {
    const ArrayPtr array = any_array();
    const DType dtype = array->type().dtype;
    return dtype == DType::kBFloat16 || dtype > DType::kBool ? any_npy_array() : array;
  }

  std::string any_bytes() {
    std::string bytes(static_cast<size_t>(below(12)), '\0');
    const int64_t end = below(2) == 0 ? 128 : 256;
    for (char& byte : bytes) byte = static_cast<char>(below(end));
    return bytes;
  }

  static bool same(const ArrayPtr& a, const ArrayPtr& b) {
    return a->type() == b->type() && read_bytes(*a) == read_bytes(*b);
  }

  std::mt19937_64 random{1};
  ScratchFolder folder;
};

TEST_F(RoundTrip, ChunksOfAnyFormatAndFillingThroughOneCodec) {
  ChunkEncoder encoder;
  ChunkDecoder decoder;
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t size = int64_t{1} << below(4);
    const int64_t room = 1 + below(300);
    const ChunkFormat format{size, size * room};
    auto values = read_bytes(*random_bits({DType::kUInt8, {size * (1 + below(room))}}, random()));
    std::fill_n(values.begin(), below(std::ssize(values)), std::byte{7});
    std::vector<std::byte> decoded(static_cast<size_t>(format.bytes), std::byte{1});
    decoder.decode(encoder.encode(values, format), format, decoded);
    values.resize(decoded.size());
    ASSERT_TRUE(decoded == values) << trial;
  }
}

TEST_F(RoundTrip, ArraysThroughABundle) {
  std::vector<ArrayPtr> arrays(60);
  for (ArrayPtr& array : arrays) array = any_array();
  write_sources(folder / "b.h5", arrays);
  const Bundle bundle(folder / "b.h5");
  for (TensorId id = 0; id < std::ssize(arrays); ++id) {
    ASSERT_TRUE(same(bundle.values(id), arrays[id])) << type_text(arrays[id]->type());
  }
}

TEST_F(RoundTrip, ArraysThroughNpyAndNpz) {
  std::map<std::string, ArrayPtr> arrays;
  ZipWriter zip(folder / "a.npz");
  for (int trial = 0; trial < 60; ++trial) {
    const ArrayPtr array = arrays[std::to_string(trial)] = any_npy_array();
    write_npy(folder / "a.npy", *array);
    ASSERT_TRUE(same(open_npy(folder / "a.npy"), array)) << type_text(array->type());
    zip.add_file(text("{}.npy", trial), folder / "a.npy", below(2) == 0);
  }
  zip.finish();
  const auto opened = open_arrays(folder / "a.npz");
  ASSERT_EQ(opened.size(), arrays.size());
  for (const auto& [name, array] : arrays) ASSERT_TRUE(same(opened.at(name), array)) << name;
}

TEST_F(RoundTrip, NamesAndAttributesThroughAManifest) {
  for (int trial = 0; trial < 20; ++trial) {
    Recording recording = example_recording();
    for (Tensor& tensor : recording.graph.tensors) tensor.name = any_bytes();
    recording.stack.environment[any_bytes()] = any_bytes();
    recording.graph.sources[0].recipe->seed = random();
    recording.graph.sources[1].synthetic = below(2) == 0;
    const double real = std::ldexp(static_cast<double>(random()), static_cast<int>(-below(1200)));
    recording.graph.layers[0].attributes = {{any_bytes(), any_bytes()},
                                            {any_bytes(), static_cast<int64_t>(random())},
                                            {any_bytes(), std::vector{real, -real}},
                                            {any_bytes(), any_shape()}};
    write_example(folder / "b.h5", recording);
    ASSERT_TRUE(Bundle(folder / "b.h5").recording() == recording) << trial;
  }
}

TEST_F(RoundTrip, ShapesThroughTheirText) {
  for (int trial = 0; trial < 100; ++trial) {
    const Shape shape = any_shape();
    ASSERT_EQ(parse_shape(shape_text(shape)), shape);
    if (shape.empty()) continue;
    ASSERT_EQ(parse_shape(index_text(shape)), shape);
  }
}

}  // namespace
}  // namespace firstdiff::testing
