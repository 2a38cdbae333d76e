#include "formats/model.h"

#include <algorithm>
#include <charconv>

#include "formats/arrays/bytes.h"
#include "formats/error.h"
#include "formats/json_model/json_model.h"
#include "formats/onnx/importer.h"

namespace firstdiff {
namespace {

// The extension decides where it can, so that a damaged file gets its own format's error.
bool is_json_model(const std::filesystem::path& path) {
  if (path.extension() == ".onnx") return false;
  if (path.extension() == ".json" || path.extension() == ".jsonc") return true;
  const std::string head = read_text(*file_bytes(path), 0, 256);
  if (head.starts_with('\x08')) return false;  // The tag of ONNX's ir_version.
  const size_t first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first != std::string::npos && (head[first] == '{' || head[first] == '/')) return true;
  std::string hint = lfs_hint(head);
  if (head.starts_with("\x89HDF"))
    hint = ". It is HDF5: a bundle goes to compare, check or inspect";
  if (head.starts_with("PK")) hint = ". If it is from PyTorch, export it with torch.onnx.export";
  fail("{} is neither an ONNX nor a JSON model{}", path.string(), hint);
}

}  // namespace

Model load_model(const std::filesystem::path& path, const ModelOptions& options,
                 const OpCatalog& ops) {
  return is_json_model(path) ? load_json_model(path, options, ops)
                             : load_onnx_model(path, options, ops);
}

Shape parse_shape(const std::string& typed) {
  if (typed == "scalar") return {};
  Shape shape;
  for (size_t start = 0; start <= typed.size();) {
    const size_t end = std::min(typed.find_first_of("x,", start), typed.size());
    int64_t size = -1;
    const char* last = typed.data() + end;
    if (std::from_chars(typed.data() + start, last, size).ptr != last || size < 0) {
      fail("'{}' is not a shape; write it like 16x3x224x224", printable(typed));
    }
    shape.push_back(size);
    start = end + 1;
  }
  if (shape.size() > kMaxRank) {
    fail("shape {} has {} dimensions; the limit is {}", typed, shape.size(), kMaxRank);
  }
  element_count(shape);
  return shape;
}

}  // namespace firstdiff
