// A layer as lines of PyTorch.
#pragma once

#include <string>
#include <vector>

#include "formats/core/graph.h"

namespace firstdiff {

struct TorchOperand {
  std::string variable;
  TensorId tensor = kNoTensor;  ///< None for memory that the call does not read.
  Tensor blank;                 ///< The layout of such memory, with its alignment.
  bool on_host = false;
  std::vector<std::string> views;  ///< Functions to apply to the memory, in order.
};

struct TorchCall {
  std::vector<std::string> settings;  ///< Statements that set switches.
  std::string definitions;            ///< Functions that `expression` calls.
  std::vector<TorchOperand> operands;
  std::string expression;
  std::vector<std::string> written;     ///< Expressions for what it writes without returning it.
  std::vector<int64_t> results;         ///< Each output's index in `results`, or -1.
  std::vector<std::string> afterwards;  ///< Statements that give `results` their stored form.
};

// Both throw Unsupported, with the reason.

/// The very call that was recorded, if its operator is one that a bundle may call.
TorchCall recorded_call(const Layer& layer);

/// For a layer of an ONNX or JSON model: the call that a PyTorch user would make for it.
TorchCall equivalent_call(const Graph& graph, const Layer& layer);

}  // namespace firstdiff
