// An ONNX model as plain data, so that only the reader needs protobuf.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/core/array.h"
#include "formats/core/attributes.h"

namespace firstdiff {

struct OnnxDimension {
  int64_t size = -1;   ///< Negative if it is not fixed.
  std::string symbol;  ///< The name of a size that is not fixed; it may have none.
};

/// An input or output of the graph.
struct OnnxValue {
  std::string name;
  std::optional<DType> dtype;  ///< An input has none only if firstdiff lacks its type.
  std::optional<std::vector<OnnxDimension>> shape;
};

struct OnnxNode;

/// A graph that a node holds as an attribute. Its weights have become Constant nodes.
struct OnnxBranch {
  std::string attribute;
  std::vector<OnnxNode> nodes;
  std::vector<std::string> outputs;
};

struct OnnxNode {
  std::string name;
  std::string type;                  ///< "Conv", or "domain::Type" outside the default domain.
  std::vector<std::string> inputs;   ///< Empty names are operands that were left out.
  std::vector<std::string> outputs;  ///< Empty names are outputs that were left out.
  /// A list of strings is joined with commas. An attribute of a type that Attribute cannot hold
  /// becomes an empty string.
  Attributes attributes;
  ArrayPtr tensor;  ///< The attribute that holds a tensor, if any.
  bool has_unreadable_tensor = false;
  std::vector<OnnxBranch> branches;
};

/// What a model needs and firstdiff lacks, with the number of times that each occurs.
using UnsupportedKinds = std::map<std::string, int64_t>;

struct OnnxFile {
  int64_t opset = 0;  ///< The version of the default domain.
  std::vector<OnnxValue> inputs;
  std::vector<OnnxValue> outputs;
  std::map<std::string, ArrayPtr> initializers;
  std::set<std::string> unreadable_initializers;
  std::vector<OnnxNode> nodes;
  std::map<ArrayPtr, std::filesystem::path> external;  ///< The arrays that other files hold.
  /// The types and encodings that cannot be read.
  UnsupportedKinds unsupported;
};

/// All names are made valid UTF-8. Metadata and doc strings, which hold paths, are dropped.
OnnxFile read_onnx(const std::filesystem::path& path);

/// The dtype of a TensorProto.DataType, if we have it.
std::optional<DType> onnx_dtype(int64_t code);

/// "dtype float4e2m1".
std::string onnx_dtype_text(int64_t code);

}  // namespace firstdiff
