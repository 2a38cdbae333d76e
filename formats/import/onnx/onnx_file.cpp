#include "formats/import/onnx/onnx_file.h"

#include <onnx_lite.pb.h>

#include <array>
#include <bit>
#include <fstream>

#include "base/enum_names.h"
#include "base/utf8.h"
#include "formats/core/bytes.h"
#include "formats/core/element.h"
#include "formats/core/limits.h"
#include "formats/import/model/model_builder.h"
#include "formats/import/onnx/external_data.h"
#include "formats/import/onnx/packed_integers.h"

namespace firstdiff {
namespace {

// By TensorProto.DataType.
constexpr std::array kOnnxDTypeNames{"undefined",
                                     "float32",
                                     "uint8",
                                     "int8",
                                     "uint16",
                                     "int16",
                                     "int32",
                                     "int64",
                                     "string",
                                     "bool",
                                     "float16",
                                     "float64",
                                     "uint32",
                                     "uint64",
                                     "complex64",
                                     "complex128",
                                     "bfloat16",
                                     "float8_e4m3fn",
                                     "float8_e4m3fnuz",
                                     "float8_e5m2",
                                     "float8_e5m2fnuz",
                                     "uint4",
                                     "int4",
                                     "float4e2m1",
                                     "float8e8m0",
                                     "uint2",
                                     "int2"};

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

onnx::ModelProto parse_onnx_proto(const std::filesystem::path& path) {
  const ArrayPtr bytes = file_bytes(path);
  const int64_t size = byte_count(bytes->type());
  if (size > INT32_MAX) {
    fail("{} has {}, more than ONNX allows in one file; save it with external data", path.string(),
         size_text(size));
  }
  onnx::ModelProto model;
  std::ifstream file(path, std::ios::binary);
  if (!model.ParseFromIstream(&file) || !model.has_graph() || model.opset_import().empty()) {
    fail("{} ({}) is truncated, damaged or not an ONNX model{}", path.string(), size_text(size),
         lfs_hint(read_text(*bytes, 0, 64)));
  }
  return model;
}

// The typed fields hold each element's bits, widened where the dtype is narrower than the field.
template <class Field>
ArrayPtr onnx_field_array(const Field& field, TensorType type, const std::string& what) {
  if (field.size() != element_count(type.shape)) {
    fail("{} is {}, but has {}", what, type_text(type), count_text(field.size(), "value"));
  }
  std::vector<std::byte> bytes(static_cast<size_t>(byte_count(type)));
  for (int64_t i = 0; const auto value : field) {
    using Bits = std::conditional_t<sizeof(value) == 8, uint64_t, uint32_t>;
    store_bits(bytes.data(), type.dtype, i++, std::bit_cast<Bits>(value));
  }
  return array_from_bytes(std::move(type), std::move(bytes));
}

ArrayPtr onnx_inline_array(const onnx::TensorProto& tensor, TensorType type,
                           const std::string& what) {
  if (tensor.has_raw_data()) {
    const auto raw = std::as_bytes(std::span(tensor.raw_data()));
    if (std::ssize(raw) != byte_count(type)) {
      fail("{} is {}, which takes {} bytes, but has {}", what, type_text(type), byte_count(type),
           raw.size());
    }
    return array_from_bytes(std::move(type), {raw.begin(), raw.end()});
  }
  switch (type.dtype) {
    case DType::kFloat32: return onnx_field_array(tensor.float_data(), std::move(type), what);
    case DType::kFloat64: return onnx_field_array(tensor.double_data(), std::move(type), what);
    case DType::kInt64: return onnx_field_array(tensor.int64_data(), std::move(type), what);
    case DType::kUInt32:
    case DType::kUInt64: return onnx_field_array(tensor.uint64_data(), std::move(type), what);
    default: return onnx_field_array(tensor.int32_data(), std::move(type), what);
  }
}

Attribute onnx_attribute(const onnx::AttributeProto& attribute) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return int64_t{attribute.i()};
    case onnx::AttributeProto::FLOAT: return double{attribute.f()};
    case onnx::AttributeProto::STRING: return valid_utf8(attribute.s());
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::STRINGS:
      return valid_utf8(join(
          std::vector<std::string>(attribute.strings().begin(), attribute.strings().end()), ","));
    default: return std::string();
  }
}

OnnxValue onnx_value(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto::Tensor& tensor = info.type().tensor_type();
  OnnxValue value{.name = valid_utf8(info.name()), .dtype = onnx_dtype(tensor.elem_type())};
  if (!tensor.has_shape()) return value;
  std::vector<OnnxDimension> shape;
  for (const auto& dim : tensor.shape().dim()) {
    const std::string symbol = dim.dim_param() == "?" ? "" : valid_utf8(dim.dim_param());
    shape.push_back({dim.has_dim_value() ? dim.dim_value() : -1, symbol});
  }
  value.shape = std::move(shape);
  return value;
}

// Adds the names whose dtype matters beyond their values: all that are read, except by
// DequantizeLinear.
void add_names_read_by_dtype(const onnx::GraphProto& graph, std::set<std::string>& names) {
  for (const onnx::ValueInfoProto& output : graph.output()) names.insert(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() != "DequantizeLinear")
      names.insert(node.input().begin(), node.input().end());
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) add_names_read_by_dtype(attribute.g(), names);
    }
  }
}

class OnnxReader {
 public:
  explicit OnnxReader(std::filesystem::path path) : path_(std::move(path)) {}

  OnnxFile read() {
    onnx::ModelProto model = parse_onnx_proto(path_);
    for (const onnx::OperatorSetIdProto& set : model.opset_import()) {
      if (is_default_domain(set.domain())) file_.opset = set.version();
    }
    onnx::GraphProto& graph = *model.mutable_graph();
    check_layer_count(graph.node_size(), path_.string());
    for (const onnx::ValueInfoProto& input : graph.input()) add_input(input);
    for (const onnx::ValueInfoProto& output : graph.output()) {
      file_.outputs.push_back(onnx_value(output));
    }
    std::set<std::string> read_by_dtype;
    add_names_read_by_dtype(graph, read_by_dtype);
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      const std::string name = valid_utf8(tensor.name());
      const std::string what = text("the weight '{}'", printable(name));
      const bool may_widen = !read_by_dtype.contains(tensor.name());
      if (ArrayPtr values = take_array(tensor, what, may_widen); !values) {
        file_.unreadable_initializers.insert(name);
      } else if (!file_.initializers.emplace(name, std::move(values)).second) {
        fail("the model defines {} twice", what);
      }
    }
    for (const onnx::SparseTensorProto& sparse : graph.sparse_initializer()) {
      ++file_.unsupported["sparse weights"];
      file_.unreadable_initializers.insert(valid_utf8(sparse.values().name()));
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) file_.nodes.push_back(read_node(node));
    return std::move(file_);
  }

 private:
  // Frees the proto's copy of the values, so that the weights are never in memory twice.
  // With `may_widen`, integers of fewer than 8 bits become int8 or uint8.
  ArrayPtr take_array(onnx::TensorProto& proto, const std::string& what, bool may_widen = false) {
    onnx::TensorProto tensor;
    tensor.Swap(&proto);
    const auto packed = may_widen ? packed_integers(tensor.data_type()) : std::nullopt;
    const std::optional<DType> dtype = packed ? packed->dtype : onnx_dtype(tensor.data_type());
    if (!dtype || tensor.has_segment()) {
      ++file_.unsupported[dtype ? "weights in segments" : onnx_dtype_text(tensor.data_type())];
      return nullptr;
    }
    const Shape shape(tensor.dims().begin(), tensor.dims().end());
    TensorType type = packed ? packed->storage(shape) : TensorType{*dtype, shape};
    const auto as_values = [&](const ArrayPtr& stored) {
      return packed ? packed->unpacked(stored, shape) : stored;
    };
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) {
      return as_values(onnx_inline_array(tensor, std::move(type), what));
    }
    std::map<std::string, std::string> fields;
    for (const auto& field : tensor.external_data()) fields[field.key()] = field.value();
    const ExternalData data = open_external_data(path_, fields, std::move(type), what);
    ArrayPtr values = as_values(data.values);
    file_.external[values] = data.file;
    return values;
  }

  void add_input(const onnx::ValueInfoProto& info) {
    file_.inputs.push_back(onnx_value(info));
    if (!info.type().has_tensor_type()) {
      ++file_.unsupported["inputs that are not plain tensors"];
    } else if (!file_.inputs.back().dtype) {
      ++file_.unsupported[onnx_dtype_text(info.type().tensor_type().elem_type())];
    }
  }

  // Protobuf's parser limits the depth of this recursion.
  OnnxBranch read_branch(onnx::AttributeProto& attribute) {
    onnx::GraphProto& graph = *attribute.mutable_g();
    OnnxBranch branch{.attribute = valid_utf8(attribute.name())};
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      const std::string name = valid_utf8(tensor.name());
      OnnxNode constant{.type = "Constant", .outputs = {name}, .attributes = {{"value", ""}}};
      constant.tensor = take_array(tensor, text("the weight '{}'", printable(name)));
      constant.has_unreadable_tensor = !constant.tensor;
      branch.nodes.push_back(std::move(constant));
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) branch.nodes.push_back(read_node(node));
    for (const auto& output : graph.output()) branch.outputs.push_back(valid_utf8(output.name()));
    return branch;
  }

  OnnxNode read_node(onnx::NodeProto& proto) {
    const std::string prefix = is_default_domain(proto.domain()) ? "" : proto.domain() + "::";
    OnnxNode node{.name = valid_utf8(proto.name()), .type = valid_utf8(prefix + proto.op_type())};
    for (const std::string& input : proto.input()) node.inputs.push_back(valid_utf8(input));
    for (const std::string& output : proto.output()) node.outputs.push_back(valid_utf8(output));
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      node.attributes[valid_utf8(attribute.name())] = onnx_attribute(attribute);
      if (attribute.has_g()) node.branches.push_back(read_branch(attribute));
      if (attribute.has_t()) {
        node.tensor = take_array(*attribute.mutable_t(),
                                 text("the value of node '{}'", printable(node.name)));
        node.has_unreadable_tensor = !node.tensor;
      }
    }
    return node;
  }

  std::filesystem::path path_;
  OnnxFile file_;
};

std::string onnx_dtype_name(int64_t code) {
  if (code < 0 || code >= std::ssize(kOnnxDTypeNames)) return text("number {}", code);
  return kOnnxDTypeNames.at(static_cast<size_t>(code));
}

}  // namespace

OnnxFile read_onnx(const std::filesystem::path& path) { return OnnxReader(path).read(); }

std::optional<DType> onnx_dtype(int64_t code) { return find_name<DType>(onnx_dtype_name(code)); }

std::string onnx_dtype_text(int64_t code) { return "dtype " + onnx_dtype_name(code); }

}  // namespace firstdiff
