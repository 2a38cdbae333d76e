#include "formats/arrays/safetensors.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/core/bytes.h"
#include "formats/core/json.h"

namespace firstdiff {
namespace {

constexpr uint64_t kLongestSafetensorsHeader = 100'000'000;  // The format's own limit.

// In the order of DType.
constexpr auto kSafetensorsCodes = std::to_array<std::string_view>(
    {"F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL",
     "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "F4"});
static_assert(kSafetensorsCodes.size() == kDTypeCount);

ArrayPtr safetensors_array(const JsonNode& entry, const ArrayPtr& data, const std::string& what) {
  const std::string code = entry.at("dtype").string();
  const auto* found = std::ranges::find(kSafetensorsCodes, code);
  if (found == kSafetensorsCodes.end()) {
    entry.reject(text("has dtype {}, which is not supported", printable(code)));
  }
  TensorType type{static_cast<DType>(found - kSafetensorsCodes.begin()),
                  entry.at("shape").integers()};
  if (type.dtype == DType::kFloat4Pair) {  // The file counts single codes.
    if (type.shape.empty() || type.shape.back() % 2 != 0)
      entry.reject(text("has dtype F4 and shape {}, whose rows are not whole bytes",
                        index_text(type.shape)));
    type.shape.back() /= 2;
  }
  const std::vector<int64_t> range = entry.at("data_offsets").integers();
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0] ||
      range[1] - range[0] != byte_count(type)) {
    entry.reject(text("has data_offsets {}, but {} takes {} bytes", index_text(range),
                      type_text(type), byte_count(type)));
  }
  return typed_view(data, range[0], std::move(type),
                    text("'{}' in {}", printable(entry.key()), what));
}

}  // namespace

ArrayListing parse_safetensors(const ArrayPtr& bytes, const std::string& what) {
  const int64_t total = byte_count(bytes->type());
  const uint64_t length = total < 8 ? 0 : little_endian(read_text(*bytes, 0, 8), 0, 8);
  if (length > kLongestSafetensorsHeader || std::cmp_greater(8 + length, total)) {
    fail("{} is truncated or damaged: it has {} bytes, and its safetensors header claims {}", what,
         total, length);
  }
  const int64_t start = 8 + static_cast<int64_t>(length);
  const JsonNode header = JsonNode::parse(read_text(*bytes, 8, start - 8), what);
  const ArrayPtr data = typed_view(bytes, start, bytes_type(total - start), what);
  ArrayListing listing;
  for (const JsonNode& entry : header.members()) {
    if (entry.key() != "__metadata__")
      listing.add(entry.key(), [&] { return safetensors_array(entry, data, what); });
  }
  return listing;
}

}  // namespace firstdiff
