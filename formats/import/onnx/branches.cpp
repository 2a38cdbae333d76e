#include "formats/import/onnx/branches.h"

#include <algorithm>

#include "formats/import/onnx/translation.h"

namespace firstdiff {
namespace {

void rename_within(OnnxBranch& branch, const std::map<std::string, std::string>& renamed) {
  const auto rename = [&](std::vector<std::string>& names) {
    for (std::string& name : names) {
      if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
    }
  };
  rename(branch.outputs);
  for (OnnxNode& node : branch.nodes) {
    rename(node.inputs);
    rename(node.outputs);
    for (OnnxBranch& inner : node.branches) rename_within(inner, renamed);
  }
}

}  // namespace

std::vector<OnnxNode> taken_branch(const OnnxNode& node, int64_t opset, OnnxTensors& tensors) {
  Translation choice(node, opset, tensors, {.name = node.name});
  if (choice.type(0).dtype != DType::kBool || element_count(choice.shape(0)) != 1) {
    choice.reject("needs one bool as its condition, not " + type_text(choice.type(0)));
  }
  const bool holds = read_value(*choice.values(0, "condition"), 0) != 0;
  const std::string wanted = holds ? "then_branch" : "else_branch";
  const auto branch = std::ranges::find(node.branches, wanted, &OnnxBranch::attribute);
  if (branch == node.branches.end() || branch->outputs.size() != node.outputs.size()) {
    choice.reject(
        text("needs a {} with {}", wanted, count_text(std::ssize(node.outputs), "output")));
  }
  OnnxBranch taken = *branch;
  std::map<std::string, std::string> renamed;
  for (const OnnxNode& inner : taken.nodes) {
    for (const std::string& name : inner.outputs) {
      if (tensors.is_defined(name) || tensors.is_outermost(name))
        renamed[name] = tensors.alias(name, text("{}/{}", node.outputs.front(), name));
    }
  }
  rename_within(taken, renamed);
  std::vector<OnnxNode> nodes = std::move(taken.nodes);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    nodes.push_back({.name = i == 0 ? node.name : text("{}/{}", node.name, i),
                     .type = "Identity",
                     .inputs = {taken.outputs[i]},
                     .outputs = {node.outputs[i]}});
  }
  return nodes;
}

}  // namespace firstdiff
