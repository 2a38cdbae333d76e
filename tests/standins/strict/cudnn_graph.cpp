// The graph API of cuDNN 8 and 9: descriptors, and the engines that are offered.
#include "tests/standins/strict/cudnn_graph.h"

#include <algorithm>
#include <array>

#include "tests/standins/strict/real_planner.h"

namespace standin::dnn {
namespace {

enum ValueType {
  kHandle = 0,
  kFlag = 2,
  kLong = 3,
  kSingle = 4,
  kWide = 5,
  kPointer = 6,
  kNode = 15
};

enum Attribute {
  kHeuristicMode = 200,
  kHeuristicGraph = 201,
  kResults = 202,
  kHeuristicDevice = 204,
  kEngineOf = 300,
  kKnobs = 302,
  kPlanHandle = 400,
  kPlanOf = 401,
  kWorkspaceBytes = 402,
  kPlanDevice = 407,
  kKnobType = 600,
  kKnobValue = 601,
  kGraphHandle = 800,
  kOperations = 801,
  kWorkspace = 1003,
  kEngineNumber = 1301,
  kNotes = 1303,
};

constexpr double kTensorCores = 0;
constexpr double kNarrowsInputs = 1;
constexpr double kNarrowSums = 2;

struct Engine {
  double number;
  std::vector<double> notes;
  double workspace;
};

constexpr int kBrokenEngine = 3;  // Its plan does not compile.

/// The first three must be passed over, unless the layer permits 16-bit sums.
std::vector<Engine> engines_for(const Node& heuristic) {
  if (heuristic.number(kHeuristicMode) == 2) return {{0, {}, 0}};
  return {{1, {kTensorCores, kNarrowsInputs}, 0},
          {2, {kNarrowSums}, 0},
          {kBrokenEngine, {}, 0},
          {4, {kTensorCores}, 512},
          {5, {}, 256}};
}

double value_at(const void* values, int type, int64_t i) {
  if (type == kFlag) return load(values, DType::kBool, i);
  if (type == kLong) return load(values, DType::kInt64, i);
  if (type == kSingle) return load(values, DType::kFloat32, i);
  return load(values, type == kWide ? DType::kFloat64 : DType::kInt32, i);
}

std::vector<void*> real_twins(const std::vector<void*>& nodes) {
  std::vector<void*> twins(nodes.size());
  std::transform(nodes.begin(), nodes.end(), twins.begin(),
                 [](void* node) { return static_cast<Node*>(node)->real; });
  return twins;
}

int set_in_real(const RealCudnn& real, const Node& node, int attribute, int type, int64_t count,
                const void* values) {
  if (attribute == kGraphHandle) return 0;
  if (attribute == kPlanHandle) return real.set(node.real, kPlanDevice, kNode, 1, &real.device);
  if (attribute == kHeuristicMode) real.set(node.real, kHeuristicDevice, kNode, 1, &real.device);
  if (type != kNode) return real.set(node.real, attribute, type, count, values);
  return real.set(node.real, attribute, type, count,
                  real_twins(node.pointers.at(attribute)).data());
}

int get_from_real(const RealCudnn& real, const Node& node, int attribute, int type, int64_t most,
                  int64_t* count, void* values) {
  if (type != kNode || most == 0) return real.get(node.real, attribute, type, most, count, values);
  const std::vector<void*> nodes(static_cast<void**>(values), static_cast<void**>(values) + most);
  for (void* each : nodes) {
    static_cast<Node*>(each)->graph = node.part(kHeuristicGraph);
    static_cast<Node*>(each)->is_final = true;
  }
  return real.get(node.real, attribute, type, most, count, real_twins(nodes).data());
}

/// A configuration, its engine and its knob all have the numbers of all three.
int get_parts(const Node& node, int attribute, int64_t most, int64_t* count, Node** parts) {
  std::vector<decltype(node.numbers)> found{node.numbers};
  if (attribute == kResults) {
    found.clear();
    for (const Engine& engine : engines_for(node)) {
      found.push_back({{kEngineNumber, {engine.number}},
                       {kNotes, engine.notes},
                       {kWorkspaceBytes, {engine.workspace}},
                       {kKnobType, {2}},
                       {kKnobValue, {7}}});
    }
  }
  const int kind = attribute == kResults ? kConfiguration : attribute == kKnobs ? kKnob : kEngine;
  *count = std::ssize(found);
  for (int64_t i = 0; i < std::min(most, *count); ++i) {
    STANDIN_REQUIRE(is(parts[i]) && parts[i]->kind == kind, bad_param());
    parts[i]->numbers = found[i];
    parts[i]->graph = node.part(kHeuristicGraph);
    parts[i]->is_final = true;
  }
  return 0;
}

Math math_of(const Node& plan) {
  const auto notes = plan.numbers.find(kNotes);
  const auto has = [&](double note) {
    return notes != plan.numbers.end() &&
           std::count(notes->second.begin(), notes->second.end(), note) > 0;
  };
  if (has(kNarrowsInputs)) return kConversionMath;
  return has(kTensorCores) ? kDefaultMath : kFmaMath;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
STANDIN_EXPORT int cudnnBackendCreateDescriptor(int kind, Node** node) {
  load_part("libcudnn_cnn_infer.so.8");
  create(node);
  (*node)->kind = kind;
  return real_cudnn() != nullptr ? real_cudnn()->create(kind, &(*node)->real) : 0;
}

STANDIN_EXPORT int cudnnBackendDestroyDescriptor(Node* node) {
  if (real_cudnn() != nullptr) real_cudnn()->destroy(node->real);
  return destroy(node);
}

STANDIN_EXPORT int cudnnBackendSetAttribute(Node* node, int attribute, int type, int64_t count,
                                            const void* values) {
  STANDIN_REQUIRE(is(node) && !node->is_final && count > 0, bad_param());
  for (int64_t i = 0; i < count; ++i) {
    if (type != kHandle && type != kPointer && type != kNode) {
      node->numbers[attribute].push_back(value_at(values, type, i));
      continue;
    }
    void* pointer = node->pointers[attribute].emplace_back(static_cast<void* const*>(values)[i]);
    const auto* part = static_cast<Node*>(pointer);
    STANDIN_REQUIRE(type != kNode || (is(part) && part->is_final), bad_param());
    STANDIN_REQUIRE(type != kHandle || is(static_cast<Context*>(pointer)), bad_param());
  }
  const RealCudnn* real = real_cudnn();
  return real != nullptr ? set_in_real(*real, *node, attribute, type, count, values) : 0;
}

STANDIN_EXPORT int cudnnBackendFinalize(Node* node) {
  STANDIN_REQUIRE(is(node) && !node->is_final, bad_param());
  node->is_final = true;
  if (node->kind == kGraph)
    STANDIN_REQUIRE(node->part(kGraphHandle) != nullptr && node->part(kOperations) != nullptr,
                    bad_param());
  if (node->kind == kHeuristic) {
    STANDIN_MAY_FAIL();
    STANDIN_REQUIRE(
        node->number(kHeuristicMode) == 0 || kRelease.major * 100 + kRelease.minor >= 804,
        bad_param());
  }
  if (node->kind == kPlan) {
    STANDIN_REQUIRE(node->part(kPlanHandle) != nullptr && node->part(kPlanOf) != nullptr,
                    bad_param());
    node->graph = node->part(kPlanOf)->graph;
    node->numbers = node->part(kPlanOf)->numbers;
    if (node->number(kEngineNumber) == kBrokenEngine) return kRelease.major >= 9 ? 4001 : 4;
    note("plan of engine %d\n", node->number(kEngineNumber));
  }
  return real_cudnn() != nullptr ? real_cudnn()->finalize(node->real) : 0;
}

STANDIN_EXPORT int cudnnBackendGetAttribute(const Node* node, int attribute, int type, int64_t most,
                                            int64_t* count, void* values) {
  STANDIN_REQUIRE(is(node) && node->is_final, bad_param());
  if (const RealCudnn* real = real_cudnn())
    return get_from_real(*real, *node, attribute, type, most, count, values);
  if (type == kNode) {
    STANDIN_REQUIRE(attribute == kResults || attribute == kEngineOf || attribute == kKnobs,
                    bad_param());
    return get_parts(*node, attribute, most, count, static_cast<Node**>(values));
  }
  STANDIN_REQUIRE(node->numbers.contains(attribute), bad_param());
  const std::vector<double>& found = node->numbers.at(attribute);
  *count = std::ssize(found);
  for (int64_t i = 0; i < std::min(most, *count); ++i)
    store(values, type == kLong ? DType::kInt64 : DType::kInt32, i, found[i]);
  return 0;
}

STANDIN_EXPORT int cudnnBackendExecute(const Context* context, const Node* plan,
                                       const Node* bindings) {
  STANDIN_MAY_FAIL();
  STANDIN_REQUIRE(is(context) && is(plan) && plan->kind == kPlan && plan->is_final, bad_param());
  STANDIN_REQUIRE(is(bindings) && bindings->kind == kBindings && bindings->is_final, bad_param());
  STANDIN_REQUIRE(plan->number(kWorkspaceBytes) == 0 || bindings->part(kWorkspace) != nullptr,
                  bad_param());
  return interpret(*plan->graph, *bindings, math_of(*plan));
}
// NOLINTEND(readability-identifier-naming)

}  // namespace standin::dnn
