// The descriptors of the strict cuDNN's graph API.
#pragma once

#include <map>
#include <vector>

#include "tests/standins/strict/cudnn.h"

namespace standin::dnn {

enum Kind {
  kEngine = 2,
  kConfiguration = 3,
  kHeuristic = 4,
  kPlan = 5,
  kKnob = 7,
  kForward = 10,
  kFilterGradient = 11,
  kDataGradient = 12,
  kPointwise = 13,
  kGraph = 15,
  kBindings = 16,
  kTensor = 17,
  kProduct = 19,
  kReduction = 22,
  kReshape = 31,
};

struct Node : Tagged<'n'> {
  int kind = 0;
  bool is_final = false;
  std::map<int, std::vector<double>> numbers;  ///< By attribute.
  std::map<int, std::vector<void*>> pointers;
  const Node* graph = nullptr;  ///< Of a configuration or a plan.
  void* real = nullptr;         ///< Its twin in a real cuDNN.

  [[nodiscard]] int number(int attribute) const {
    return numbers.contains(attribute) ? static_cast<int>(numbers.at(attribute).at(0)) : 0;
  }
  [[nodiscard]] const Node* part(int attribute) const {
    return pointers.contains(attribute) ? static_cast<Node*>(pointers.at(attribute).at(0))
                                        : nullptr;
  }
};

/// Computes a graph's outputs on the host. `math` is what a convolution runs with.
int interpret(const Node& graph, const Node& bindings, Math math);

}  // namespace standin::dnn
