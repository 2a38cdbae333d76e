#include "formats/import/load/load_model.h"

#include "base/error.h"
#include "formats/core/bytes.h"
#include "formats/import/json/json_model.h"
#include "formats/import/onnx/importer.h"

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
  if (path.extension() == ".py") hint = ". Record a script with: python -m firstdiff record";
  if (head.starts_with("PK")) hint = ". If it is from PyTorch, export it with torch.onnx.export";
  fail("{} is neither an ONNX nor a JSON model{}", path.string(), hint);
}

}  // namespace

Model load_model(const std::filesystem::path& path, const ModelOptions& options,
                 const OpCatalog& ops) {
  return is_json_model(path) ? load_json_model(path, options, ops)
                             : translate_onnx(path, read_onnx(path), options, ops);
}

}  // namespace firstdiff
