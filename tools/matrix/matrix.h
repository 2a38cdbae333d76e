// The result of `matrix`, as plain data.
#pragma once

#include "compare/result/verdict.h"
#include "tools/bisect/bisection.h"

namespace firstdiff {

/// One replay: a stack on a device. A node or a file that gave no result is a skipped cell.
struct Cell {
  std::string node;    ///< Empty if it is not known.
  std::string file;    ///< The file that it was merged from.
  std::string device;  ///< "cpu" or "cuda:N"; empty if it is not known.
  std::string card;    ///< The device's entry in CUDA_VISIBLE_DEVICES, unless that is its number.
  std::string model;   ///< The name of the GPU or the processor.
  std::string driver;
  std::vector<std::string> variables;  ///< NAME=VALUE, for those that can affect numerics.
  std::vector<std::string> options;    ///< What was asked of the replay, beyond the defaults.
  std::string link;  ///< "cuda:0 to cuda:1", if what fails is a copy between devices.
  StackResult result{.status = StackStatus::kSkipped};  ///< Named after its STACK, if it has one.

  [[nodiscard]] bool passes() const { return result.status == StackStatus::kGood; }
  [[nodiscard]] bool fails() const { return result.status == StackStatus::kBad; }
  [[nodiscard]] bool ran() const { return passes() || fails(); }
};

struct Matrix {
  std::string bundle;  ///< Its bundle_fingerprint(), if any replay got that far.
  FailOn fail_on = FailOn::kPrecision;
  bool gathered = false;  ///< Collected from nodes or files, not run by this process.
  std::vector<Cell> cells;
  Notes notes;
};

/// Cells with the same outcome.
using CellGroup = std::vector<const Cell*>;

/// What the other cells say about one that fails.
enum class FaultPattern {
  kCard,          ///< Other cards of its model pass with the same stack.
  kNode,          ///< Like kCard, but all the cards of its node fail.
  kLink,          ///< It is a copy between devices, in which no library takes part.
  kStack,         ///< Its model passes with another stack.
  kModel,         ///< Several cards of its model fail, and another model passes.
  kStackOnModel,  ///< Both kStack and kModel apply.
  kStackOnCard,   ///< Its card passes with another stack, and its stack on another card.
  kComesAndGoes,  ///< The same card and stack also pass.
  kScattered,     ///< Too many cards of its model fail for each to be broken, yet some pass.
  kMild,          ///< Other cards pass, but broken hardware does not fail in this way.
  kEverywhere,    ///< Nothing passes, over several cards and stacks.
  kEveryCard,     ///< Nothing passes, with one stack.
  kEveryStack,    ///< Nothing passes, on one card.
  kAlone,         ///< Nothing else ran.
  kCardOrModel,   ///< Another model passes, but its own has only this card or node.
  kCardOrStack,   ///< It is unstable, passes with another stack, and no other card ran this one.
  kConfounded,    ///< Whatever passes differs in both card and stack, or in its options.
};
constexpr auto enum_names(FaultPattern /*tag*/) {
  return std::array{"card",        "node",           "link",          "stack",
                    "model",       "stack_on_model", "stack_on_card", "comes_and_goes",
                    "scattered",   "mild",           "everywhere",    "every_card",
                    "every_stack", "alone",          "card_or_model", "card_or_stack",
                    "confounded"};
}

struct MatrixFinding {
  FaultPattern pattern = FaultPattern::kAlone;
  CellGroup cells;

  [[nodiscard]] bool suspects_hardware() const {
    return pattern == FaultPattern::kCard || pattern == FaultPattern::kNode ||
           pattern == FaultPattern::kLink;
  }
};

}  // namespace firstdiff
