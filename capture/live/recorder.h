// Turns operators' calls into the layers of a graph, and streams them to the bundle's writer.
#pragma once

#include <map>
#include <set>

#include "capture/cut/weight_finder.h"
#include "capture/live/bundle_stream.h"
#include "capture/live/dataflow.h"
#include "capture/live/operator_call.h"
#include "capture/live/result_list.h"
#include "capture/record/tensor_writer.h"

namespace firstdiff::live {

class Recorder {
 public:
  explicit Recorder(const RecorderOptions& options);

  pytorch::SharedMemory& shared_memory() { return stream_.shared_memory(); }

  /// Before the operator runs: sends it with its inputs, so that they survive if it crashes.
  void begin(OperatorCall& call);
  /// After OperatorCall::end(): sends the results' values, which are stored while it is judged.
  void add_results(OperatorCall& call);
  /// After OperatorCall::conclude().
  void finish(OperatorCall& call);
  /// In place of the last two.
  void fail(OperatorCall& call, const Failure& failure);
  /// In place of all those, for a call that has been judged already.
  void adopt(OperatorCall& call);

  /// Looks for unseen writes to memory that no operator is about to use.
  void look_at(OperatorCall& reader);

  void take(const Notice& notice);
  void add_notes(const Notes& notes);
  /// They go to the writer with the next message.
  void add_taken(const std::vector<TakenTensor>& taken);

 private:
  void add_inputs(OperatorCall& call);
  void check_memory(OperatorCall& reader);
  void add_source(OperatorCall& call, Tensor view, SourceKind kind, Summaries& summaries);
  bool add_left_out_weight(OperatorCall& call, const Tensor& view, Summaries& summaries);
  void add_input_source(OperatorCall& call, size_t input);
  void read_input(OperatorCall& call, const Tensor& view, Summaries& summaries);
  void read_constant(OperatorCall& call, const PlacedView& placed, double value);
  void read_drawn(OperatorCall& call, const PlacedView& placed);
  void read_all_inputs(OperatorCall& call);
  pytorch::BegunLayer as_begun(OperatorCall& call);
  void keep(TensorId id, const PlacedView& placed, Summaries& summaries, Stored stored);
  void keep_changes(OperatorCall& call, const Tensor& output, const PlacedView& placed);

  Recording recording_;
  Graph& graph_ = recording_.graph;
  Dataflow flow_{graph_};
  ResultList results_{flow_, recording_.results};
  BundleStream stream_;
  TensorWriter tensor_writer_;
  WeightFinder checkpoint_;
  std::map<TensorId, uint64_t> digests_;
  std::map<std::pair<DType, uint64_t>, TensorId> constants_;
  std::set<std::pair<std::string, std::string>> unseen_writes_;
  std::set<std::string> noted_;
  int with_evidence_ = 0;
};

}  // namespace firstdiff::live
