#include "tests/fuzz/mutators.h"

#include <onnx_lite.pb.h>

#include <array>
#include <cstring>
#include <limits>

namespace firstdiff::fuzz {
namespace {

int64_t awkward_integer(std::mt19937& random) {
  constexpr std::array<int64_t, 8> kLarge{
      65536,     INT32_MAX, int64_t{1} << 31, int64_t{1} << 32, int64_t{1} << 39, int64_t{1} << 55,
      INT64_MAX, INT64_MIN};
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 2;
  const int64_t large = kLarge.at(random() % kLarge.size());
  return large > 0 && random() % 4 == 0 ? -large : large;
}

float awkward_real(std::mt19937& random) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array kReals{
      0.0F, -1.0F, 1e-30F, 1e10F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  return kReals.at(random() % kReals.size());
}

// Null if there is none.
template <class Item>
Item* any_of(google::protobuf::RepeatedPtrField<Item>* items, std::mt19937& random) {
  return items->empty() ? nullptr : items->Mutable(static_cast<int>(random() % items->size()));
}

void mutate_attribute(onnx::AttributeProto& attribute, std::mt19937& random) {
  attribute.set_i(awkward_integer(random));
  attribute.set_f(awkward_real(random));
  if (attribute.ints().empty() || random() % 8 == 0) attribute.add_ints(1);
  attribute.set_ints(static_cast<int>(random() % attribute.ints_size()), awkward_integer(random));
  if (random() % 8 == 0) attribute.mutable_ints()->RemoveLast();
}

void mutate_node(onnx::NodeProto& node, std::mt19937& random) {
  onnx::AttributeProto* attribute = any_of(node.mutable_attribute(), random);
  if (attribute != nullptr && random() % 4 != 0) return mutate_attribute(*attribute, random);
  auto* names = random() % 4 == 0 ? node.mutable_output() : node.mutable_input();
  if (std::string* name = any_of(names, random)) {
    switch (random() % 4) {
      case 0: name->clear(); break;
      case 1: names->RemoveLast(); break;
      case 2: names->Add(std::string(*name)); break;
      default: *name = *any_of(names, random);
    }
  }
}

void mutate_input(onnx::ValueInfoProto& input, std::mt19937& random) {
  onnx::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
  auto* sizes = type.mutable_shape()->mutable_dim();
  switch (sizes->empty() ? random() % 2 : random() % 8) {
    case 0: type.set_elem_type(static_cast<int>(random() % 17)); break;
    case 1: sizes->Add()->set_dim_value(1); break;
    case 2: sizes->RemoveLast(); break;
    default: any_of(sizes, random)->set_dim_value(awkward_integer(random));
  }
}

template <class Value>
void replace_element(std::string& bytes, Value value, std::mt19937& random) {
  if (bytes.size() < sizeof value) return;
  std::memcpy(&bytes[random() % (bytes.size() / sizeof value) * sizeof value], &value,
              sizeof value);
}

void mutate_constant(onnx::TensorProto& tensor, std::mt19937& random) {
  if (tensor.data_type() == onnx::TensorProto::FLOAT) {
    replace_element(*tensor.mutable_raw_data(), awkward_real(random), random);
  } else {
    replace_element(*tensor.mutable_raw_data(), awkward_integer(random), random);
  }
}

}  // namespace

std::string mutate_json(std::string source, std::mt19937& random) {
  std::vector<size_t> starts;
  for (size_t at = 1; at < source.size(); ++at) {
    const bool starts_value = std::strchr(":,[ ", source[at - 1]) != nullptr;
    if (starts_value && std::strchr("-0123456789", source[at]) != nullptr) starts.push_back(at);
  }
  if (starts.empty()) return source;
  const size_t start = starts[random() % starts.size()];
  const size_t end = source.find_first_not_of("-+.e0123456789", start);
  return source.replace(start, end - start, std::to_string(awkward_integer(random)));
}

std::string mutate_onnx(std::string source, std::mt19937& random) {
  onnx::ModelProto model;
  if (!model.ParseFromString(source)) return source;
  onnx::GraphProto& graph = *model.mutable_graph();
  const auto kind = random() % 3;
  if (auto* constant = any_of(graph.mutable_initializer(), random);
      constant != nullptr && kind == 0) {
    mutate_constant(*constant, random);
  } else if (auto* input = any_of(graph.mutable_input(), random); input != nullptr && kind == 1) {
    mutate_input(*input, random);
  } else if (auto* node = any_of(graph.mutable_node(), random)) {
    mutate_node(*node, random);
  }
  return model.SerializeAsString();
}

}  // namespace firstdiff::fuzz
