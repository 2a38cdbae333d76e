// libFuzzer's entry points; FIRSTDIFF_FUZZ names the parser. It may accept its input or throw an
// Error. Any other exception, a sanitizer's report, a hang or a huge allocation is a finding.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>

#include "base/error.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/bundle/chunk_codec.h"
#include "formats/core/bytes.h"
#include "formats/core/json.h"
#include "formats/import/json/json_model.h"
#include "formats/import/onnx/importer.h"
#include "formats/zip/zip_entry.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/shapes/catalog.h"
#include "tests/formats/manifest_text.h"
#include "tests/fuzz/mutators.h"

namespace firstdiff::fuzz {
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

ArrayPtr as_array(std::string_view input) {
  const auto bytes = std::as_bytes(std::span(input));
  return array_from_bytes(bytes_type(std::ssize(bytes)), {bytes.begin(), bytes.end()});
}

// Its folder holds no regular file but such as this process has open.
std::filesystem::path as_file(std::string_view input) {
  static const OwnedDescriptor kFile(memfd_create("input", 0));
  require(ftruncate(kFile.get(), 0) == 0 &&
              pwrite(kFile.get(), input.data(), input.size(), 0) == std::ssize(input),
          "the input can be written");
  return text("/proc/self/fd/{}", kFile.get());
}

void read_start(const Array& array) { read_text(array, 0, 4096); }

void read_npy(std::string_view input) {
  const ArrayPtr array = parse_npy(input.substr(0, kNpyHeadBytes), as_array(input), "input");
  require(read_bytes(*array).size() < input.size(), "an npy file holds all of its values");
}

void read_safetensors(std::string_view input) {
  for (const auto& [name, array] : parse_safetensors(as_array(input), "input").arrays) {
    require(read_bytes(*array).size() < input.size(), "a safetensors file holds all its values");
  }
}

void read_zip(std::string_view input) {
  const ZipUnpacker unpacker;
  for (const ZipEntry& entry : list_zip(as_array(input), "input")) {
    const std::string head = zip_head(entry, 100, "entry");
    require(read_text(*unpacker.open(entry, "entry"), 0, 100) == head, "an entry has one start");
  }
}

// The first byte gives the element size and the next two the count; the rest is a frame.
void read_chunk(std::string_view input) {
  if (input.size() < 3) return;
  const int64_t size = int64_t{1} << little_endian(input, 0, 1) % 4;
  const auto count = static_cast<int64_t>(std::max<uint64_t>(little_endian(input, 1, 2), 1));
  const ChunkFormat format{size, size * count};
  const auto rest = std::as_bytes(std::span(input.substr(3)));
  static ChunkEncoder encoder;
  static ChunkDecoder decoder;

  const auto values = rest.first(std::min(std::ssize(rest) / size, count) * size);
  std::vector<std::byte> decoded(values.size());
  decoder.decode(encoder.encode(values, format), format, decoded);
  require(std::equal(values.begin(), values.end(), decoded.begin()), "a chunk round-trips");

  decoded.resize(static_cast<size_t>(format.bytes));
  decoder.decode(rest, format, decoded);
}

void read_manifest(std::string_view input) {
  using testing::manifest_from, testing::manifest_text;
  const Manifest manifest = manifest_from(std::string(input));
  if (input.size() % 16 == 0) {  // It takes three times as long as the rest.
    const std::string written = manifest_text(manifest);
    require(manifest_text(manifest_from(written)) == written, "a manifest round-trips");
  }
  check_layers(manifest.recording.graph);
}

void read_sources(const Model& model) {
  for (const auto& [id, values] : model.values) {
    require(values->type() == model.graph.tensor(id).type, "a source's values have its type");
    read_start(*values);
  }
}

bool names_a_file(const JsonNode& node) {
  if (node.key() == "file") return true;
  if (!node.is_list() && !node.is_object()) return false;
  const std::vector<JsonNode> children = node.is_list() ? node.items() : node.members();
  return std::any_of(children.begin(), children.end(), names_a_file);
}

void read_json_model(std::string_view input) {
  if (names_a_file(JsonNode::parse(input, "input"))) return;  // It could be any on this machine.
  read_sources(load_json_model(as_file(input), {}, op_catalog()));
}

void read_onnx_model(std::string_view input) {
  const auto file = as_file(input);
  read_sources(translate_onnx(file, read_onnx(file), {}, op_catalog()));
}

struct Target {
  std::string_view name;
  void (*read)(std::string_view);
  std::string (*mutate)(std::string, std::mt19937&) = nullptr;
};

constexpr std::array kTargets{Target{"npy", read_npy, mutate_json},
                              Target{"safetensors", read_safetensors},
                              Target{"zip", read_zip},
                              Target{"chunk", read_chunk},
                              Target{"manifest", read_manifest, mutate_json},
                              Target{"json", read_json_model, mutate_json},
                              Target{"onnx", read_onnx_model, mutate_onnx}};

const Target& chosen_target() {
  const char* name = std::getenv("FIRSTDIFF_FUZZ");
  for (const Target& target : kTargets) {
    if (name != nullptr && target.name == name) return target;
  }
  throw std::invalid_argument("FIRSTDIFF_FUZZ must name a parser; see scripts/fuzz");
}

}  // namespace
}  // namespace firstdiff::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const auto mutate = firstdiff::fuzz::chosen_target().mutate;
  std::mt19937 random(seed);
  if (mutate == nullptr || random() % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  return mutate({data, data + size}, random).copy(reinterpret_cast<char*>(data), room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    firstdiff::fuzz::chosen_target().read({reinterpret_cast<const char*>(data), size});
  } catch (const firstdiff::Error& error) {
    firstdiff::fuzz::require(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
