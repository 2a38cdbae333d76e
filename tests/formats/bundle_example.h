// A small, valid recording for tests to write, read and spoil.
#pragma once

#include <filesystem>

#include "formats/bundle/bundle.h"

namespace firstdiff::testing {

/// Every bit pattern is as likely as any other, so NaN payloads and subnormals are covered.
inline ArrayPtr random_bits(const TensorType& type, uint64_t seed) {
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
  const uint8_t mask = type.dtype == DType::kBool ? 1 : 0xFF;
  for (std::byte& byte : bytes) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    byte = static_cast<std::byte>(seed >> 56 & mask);
  }
  return array_from_bytes(type, std::move(bytes));
}

/// Writes a bundle with no layers whose sources, "t0", "t1" and so on, hold these values.
inline void write_sources(const std::filesystem::path& path, const std::vector<ArrayPtr>& arrays) {
  BundleWriter writer(path);
  Recording recording;
  for (const ArrayPtr& array : arrays) {
    const std::string name = "t" + std::to_string(recording.tensors.size());
    recording.graph.sources.push_back({recording.graph.add_tensor(name, array->type())});
    const std::vector<uint64_t> digests(chunk_count(byte_count(array->type())));
    recording.tensors.emplace_back(TensorRecord{digests, Stored::kAll, writer.write(name, *array)});
  }
  writer.finish(recording);
}

/// Tensors: 0 "x" (a recipe), 1 "w" (stored), 2 "w_rows" (a zero-stride view of it), 3 "y"
/// (sampled), 4 "scratch" (undefined). No field of the layer's record is at its default.
inline Recording example_recording() {
  Recording recording{.producer = "firstdiff test", .referee = 3, .keep = Keep::kDigest};
  recording.stack = {"cuda",
                     "GPU",
                     "1.2",
                     {{"cuDNN", "9.1", "/lib/a.so"}},
                     {{"compute_capability", "9.0"}},
                     {{"NVIDIA_TF32_OVERRIDE", "0"}},
                     {"mixed"}};
  recording.notes = {"a note"};

  Graph& graph = recording.graph;
  graph.name = "example";
  graph.add_tensor("x", {DType::kFloat32, {50, 40}});
  graph.add_tensor("w", {DType::kFloat32, {41}});
  graph.storages[1].misalignment = 4;
  graph.tensors.push_back({"w_rows", {DType::kFloat32, {50, 40}}, {0, 1}, 1, 1, 0});
  graph.add_tensor("y", {DType::kFloat16, {50, 40}});
  graph.add_tensor("scratch", {DType::kUInt8, {7}});
  graph.storages.back().device = 1;
  graph.sources = {{0, SourceKind::kInput, Recipe{Distribution::kNormal, 0.1, 2, ~uint64_t{0}}},
                   {1, SourceKind::kWeight}};
  graph.layers = {{"mix",
                   kOpaque,
                   "aten::mix",
                   {{"alpha", 1.0}, {"axes", std::vector<int64_t>{}}},
                   {0, kNoTensor, 2},
                   {{3}, {4, Role::kUndefined}},
                   {true, true}}};
  graph.outputs = {3};
  recording.results = {{3, ResultKind::kReturned, "logits", 7, 1}};

  recording.tensors = {
      TensorRecord{{1}}, TensorRecord{{2}, Stored::kAll, "tensors/000000"}, std::nullopt,
      TensorRecord{{~uint64_t{1}}, Stored::kSample, "tensors/000001"}, std::nullopt};
  const JudgedElement element{{0, 1999}, 0.25, 0.5, 1e-7};
  const Finding finding{Verdict::kWrong, "note",  "tf32",           12.5,        2000,      1,
                        {element},       element, {{2, {39}, {5}}}, Place{1, 6}, {"a tail"}};
  recording.layers = {{LayerStatus::kRan,
                       {"cuDNN", "fft", Method::kFft, {{"math", "default"}}},
                       {1, 0, 3},
                       finding}};
  return recording;
}

inline ArrayPtr example_weight() { return random_bits({DType::kFloat32, {41}}, 1); }
inline ArrayPtr example_sample() { return random_bits({DType::kFloat16, {kSampleSize}}, 2); }

inline void write_example(const std::filesystem::path& path,
                          const Recording& recording = example_recording()) {
  BundleWriter writer(path);
  writer.write("w", *example_weight());
  writer.write("y", *example_sample());
  writer.finish(recording);
}

}  // namespace firstdiff::testing
