// The result of a command, as plain data. compare/report/ renders it.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compare/result/alignment.h"
#include "compare/result/detail.h"
#include "formats/core/recording.h"
#include "kernels/referee/judging/row_result.h"

namespace firstdiff {

enum class Side { kCapture, kReplay, kBoth, kUnknown };
constexpr auto enum_names(Side /*tag*/) {
  return std::array{"capture", "replay", "both", "unknown"};
}

/// Whose faults count.
enum class Judge { kBoth, kReplay };
constexpr auto enum_names(Judge /*tag*/) { return std::array{"both", "replay"}; }

struct NamedType {
  std::string name;
  TensorType type;
};

/// One element on both sides. Whatever is not known is empty.
struct ElementReport {
  int64_t output = 0;
  std::optional<int64_t> position;
  std::optional<double> capture;
  std::optional<double> replay;
  std::optional<double> reference;
  std::optional<double> allowed;
};

struct TensorDifference {
  int64_t differing = 0;
  int64_t nonfinite_in_capture = 0;  ///< Counts only those finite in the replay.
  int64_t nonfinite_in_replay = 0;
  double largest = 0;
  double relative = 0;   ///< The norm of the difference over the larger of the two norms.
  bool sampled = false;  ///< It is about the kSampleSize elements that a digest bundle holds.
};

struct LayerReport {
  std::string name;
  std::string op;
  std::vector<NamedType> outputs;
  std::optional<Origin> origin;
  /// The layers soon after it that compute with its outputs or overwrite them. A comparison or an
  /// argmax does not count, since it hides a NaN without doing away with it.
  std::vector<int64_t> users;

  Verdict verdict = Verdict::kIncomplete;
  std::optional<Side> side;  ///< Set for a failure.
  bool judged = false;
  bool same_inputs = false;
  std::string note;

  LayerRecord capture;
  std::optional<LayerRecord> replay;  ///< Empty when one bundle is judged alone.
  std::optional<ElementReport> divergence;
  std::optional<ElementReport> bit_difference;
  std::optional<TensorDifference> difference;  ///< For the output that has the bit difference.
  /// Of two programs, only this side has the layer. The other side's record is empty.
  std::optional<Side> only_in;
  std::optional<ProgramDifference> program_difference;  ///< It first shows in this layer.
  std::shared_ptr<const LayerView> view;                ///< Only for the HTML report.
};

/// A final output, compared after each side's differences have flowed through the whole model.
struct OutputReport {
  NamedType tensor;
  std::optional<TensorDifference> difference;  ///< Empty if a side has no values.
  std::optional<ProgramResult> result;         ///< How a recorded program first took it.
  std::optional<Side> only_in;
  bool may_overflow = false;  ///< A gradient scaler throws it away if it is not finite.
};

/// What the table of explanations found in one layer.
struct ExplainedLayer {
  int64_t layer = 0;
  std::vector<RowResults> outputs;  ///< Empty if the layer keeps its stored finding.
};

struct Report {
  std::string command;  ///< "capture", "check" or "compare".
  Judge judge = Judge::kBoth;
  uint64_t calls_hash = 0;  ///< Covers attributes, permissions and strides.
  StackDescription capture_stack;
  std::optional<int64_t> rank;
  std::optional<StackDescription> replay_stack;
  std::vector<LayerReport> layers;
  std::vector<OutputReport> outputs;
  Notes notes;                         ///< Whatever was skipped, sampled or substituted.
  bool finished = false;               ///< False if the work stopped early.
  std::optional<NoteKind> stopped_by;  ///< The kind of failure that ended a worker early.
  std::optional<ExplainedLayer> explained;

  bool is_aligned = false;              ///< It compares two recordings, whose programs may differ.
  std::vector<std::string> file_names;  ///< Of those two, without their folders.
  std::vector<SourceDifference> changed_sources;
  std::optional<ChangedDecision> decision;
  std::optional<std::string> differs_in_padding;  ///< The first module that does.
};

/// A report in which no layer has been run yet.
Report outline(const std::string& command, const Recording& recording);

/// Whether the referee objects to a side, or the sides differ grossly where there is no referee.
bool has_faulty_kernel(const LayerReport& layer);

bool fails_in_replay(const LayerReport& layer);

/// The earliest layer that fails, and the earliest whose bits differ; or null.
const LayerReport* first_divergence(const Report& report);
const LayerReport* first_bit_difference(const Report& report);

}  // namespace firstdiff
