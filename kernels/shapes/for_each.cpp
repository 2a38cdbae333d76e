#include "kernels/shapes/for_each.h"

#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

/// "alpha.3" if output 3 has its own, and otherwise the "alpha" that all share.
std::string attribute_for(Signature& signature, const char* name, size_t output) {
  std::string own = text("{}.{}", name, output);
  return signature.has(own) ? own : name;
}

Layer layer_for(Signature& signature, size_t output) {
  const auto key = [&](const char* name) { return attribute_for(signature, name, output); };
  Layer layer{.op = signature.word(key("op"))};
  if (!is_known_op(layer.op) || layer.op == signature.op()) {
    signature.reject("it cannot run the op '{}'", layer.op);
  }
  const auto pass_on = [&](const char* name, const auto& read) {
    if (signature.has(key(name))) layer.attributes[name] = read(key(name));
  };
  const auto word = [&](const std::string& name) { return signature.word(name); };
  pass_on("out_dtype", word);
  pass_on("to", word);
  pass_on("alpha", [&](const std::string& name) { return signature.real(name); });
  pass_on("keepdims", [&](const std::string& name) { return signature.integer(name); });
  pass_on("shape", [&](const std::string& name) { return signature.integers(name); });
  return layer;
}

}  // namespace

Plan plan_for_each(Signature& signature) {
  if (signature.input_count() == 0) signature.reject("it needs operands");
  Plan plan;
  for (int next = 0; next < signature.input_count();) {
    const size_t output = plan.parts.size();
    Part part{layer_for(signature, output)};
    part.layer.name = text("output {} of for_each", output);
    const int64_t count = signature.integer(attribute_for(signature, "operands", output));
    if (count < 1 || count > signature.input_count() - next) {
      signature.reject("output {} takes {} operands, and {} are left", output, count,
                       signature.input_count() - next);
    }
    for (int64_t i = 0; i < count; ++i, ++next) {
      part.operands.push_back(next);
      part.inputs.push_back(signature.input(next));
    }
    const Plan own = plan_of(part.call({}));
    if (own.outputs.size() != 1 || !own.parts.empty()) {
      signature.reject("'{}' is no simple op with one output", part.layer.op);
    }
    plan.outputs.push_back(own.outputs.front());
    plan.parts.push_back(std::move(part));
  }
  return plan;
}

}  // namespace firstdiff
