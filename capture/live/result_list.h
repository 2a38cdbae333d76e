// Finds the graph's tensors for those that the program has taken from its layers.
#pragma once

#include <map>
#include <set>

#include "capture/live/dataflow.h"
#include "capture/live/descriptions.h"

namespace firstdiff::live {

class ResultList {
 public:
  ResultList(Dataflow& flow, std::vector<ProgramResult>& results)
      : flow_(flow), results_(results) {}

  /// Leaves out a tensor that no layer has written, and one that is listed with this kind already.
  void add(const TakenTensor& taken);

 private:
  Dataflow& flow_;
  std::vector<ProgramResult>& results_;
  std::set<std::pair<TensorId, ResultKind>> listed_;
  std::map<TensorId, int64_t> views_;  ///< How many results look at each output of a layer.
};

}  // namespace firstdiff::live
