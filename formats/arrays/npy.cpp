#include "formats/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/enum_names.h"
#include "base/error.h"
#include "formats/arrays/reorder.h"
#include "formats/core/bytes.h"

namespace firstdiff {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// In the order of DType. ml_dtypes' bfloat16 is saved as two bytes of no stated kind. npy cannot
// tell the floats of fewer bits apart, so the list ends before them.
constexpr auto kNpyCodes = std::to_array<std::string_view>(
    {"f8", "f4", "f2", "V2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1"});
static_assert(kNpyCodes.size() == static_cast<size_t>(DType::kFloat8E4M3));

// The Python dictionary literal at the start of the file.
class NpyDictionary {
 public:
  NpyDictionary(std::string_view literal, std::string what) : what_(std::move(what)) {
    for (const char c : literal) {
      if (c != ' ' && c != '\n') literal_ += c == '"' ? '\'' : c;
    }
  }

  [[nodiscard]] std::string_view descr() const {
    if (after("descr").starts_with('[')) fail("{} holds records, not plain numbers", what_);
    return enclosed("descr", '\'', '\'');
  }

  [[nodiscard]] bool fortran_order() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) malformed("fortran_order");
    return value.starts_with("True");
  }

  [[nodiscard]] Shape shape() const {
    Shape sizes;
    for (std::string_view rest = enclosed("shape", '(', ')'); !rest.empty();) {
      std::string_view word = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
      if (word.ends_with('L')) word.remove_suffix(1);  // Written by Python 2.
      int64_t size = -1;
      const char* end = word.data() + word.size();
      if (std::from_chars(word.data(), end, size).ptr != end || size < 0) malformed("shape");
      sizes.push_back(size);
    }
    return sizes;
  }

 private:
  [[noreturn]] void malformed(std::string_view key) const {
    fail("{} is damaged: its npy header has no valid '{}'", what_, key);
  }

  [[nodiscard]] std::string_view after(std::string_view key) const {
    const std::string label = text("'{}':", key);
    const size_t at = literal_.find(label);
    if (at == std::string::npos) malformed(key);
    return std::string_view(literal_).substr(at + label.size());
  }

  [[nodiscard]] std::string_view enclosed(std::string_view key, char open, char close) const {
    const std::string_view rest = after(key);
    const size_t end = rest.find(close, 1);
    if (!rest.starts_with(open) || end == std::string_view::npos) malformed(key);
    return rest.substr(1, end - 1);
  }

  std::string literal_;
  std::string what_;
};

DType npy_dtype(std::string_view descr, const std::string& what) {
  const std::string_view code =
      descr.substr(std::min(descr.size(), descr.find_first_not_of("<>|=")));
  const auto* found = std::ranges::find(kNpyCodes, code);
  if (found == kNpyCodes.end()) {
    std::vector<std::string> names = all_names<DType>();
    names.resize(kNpyCodes.size());
    fail("{} holds NumPy dtype '{}'{}; the supported ones are {}", what, printable(descr),
         code == "O" ? " (pickled Python objects)" : "", join(names, ", "));
  }
  return static_cast<DType>(found - kNpyCodes.begin());
}

// The dictionary's text, as a part of `head`.
std::string_view npy_literal(std::string_view head, const std::string& what) {
  if (!head.starts_with(kNpyMagic)) {
    const std::string hint =
        head.starts_with("PK") ? ". It is a zip archive, such as an npz file" : lfs_hint(head);
    fail("{} is {}{}", what, head.empty() ? "empty" : "not an npy file", hint);
  }
  if (head.size() < 12) fail("{} is truncated inside its npy header", what);
  const uint64_t version = little_endian(head, 6, 1);
  if (version < 1 || version > 3) fail("{} has npy version {}; 1 to 3 are known", what, version);
  const size_t width = version == 1 ? 2 : 4;
  const size_t length = little_endian(head, 8, width);
  if (8 + width + length > head.size()) {
    fail("{} is truncated or damaged: its npy header claims {} bytes", what, length);
  }
  return head.substr(8 + width, length);
}

}  // namespace

ArrayPtr parse_npy(std::string_view head, ArrayPtr bytes, const std::string& what) {
  const std::string_view literal = npy_literal(head, what);
  const NpyDictionary header(literal, what);
  const TensorType type{npy_dtype(header.descr(), what), header.shape()};
  if (type.shape.size() > kMaxRank) {
    fail("{} has {} dimensions; the limit is {}", what, type.shape.size(), kMaxRank);
  }
  const int64_t start = literal.data() - head.data() + std::ssize(literal);
  const int64_t present = byte_count(bytes->type()) - start;
  if (present > byte_count(type)) {
    fail("{} has {} bytes of values, but its header says {}, which takes {}", what, present,
         type_text(type), byte_count(type));
  }
  ArrayPtr array = typed_view(std::move(bytes), start, type, what);
  if (header.descr().starts_with('>')) array = byte_swapped(std::move(array));
  return header.fortran_order() ? from_column_major(std::move(array)) : array;
}

std::string npy_header(const TensorType& type) {
  std::string sizes;
  for (const int64_t size : type.shape) sizes += text("{}, ", size);
  std::string literal = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                             size_of(type.dtype) == 1 ? '|' : '<',
                             kNpyCodes.at(static_cast<size_t>(type.dtype)), sizes);
  // The values start at a multiple of 64 bytes, after ten bytes of preamble and a newline.
  literal.append(63 - (10 + literal.size()) % 64, ' ');
  literal += '\n';
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(literal.size() % 256),
                                               static_cast<char>(literal.size() / 256)};
  return std::string(kNpyMagic).append(version_and_length.data(), 4) + literal;
}

}  // namespace firstdiff
