// Everything that a bundle says about a run, apart from the tensors' values.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/core/findings.h"
#include "formats/core/graph.h"
#include "formats/core/sample.h"
#include "formats/core/stack.h"

namespace firstdiff {

enum class Keep { kFull, kDigest };
constexpr auto enum_names(Keep /*tag*/) { return std::array{"full", "digest"}; }

/// How much of a tensor's values a bundle holds.
enum class Stored { kNothing, kSample, kAll };
constexpr auto enum_names(Stored /*tag*/) { return std::array{"nothing", "sample", "all"}; }

enum class LayerStatus {
  kRan,
  kSkipped,  ///< Unsupported, not recorded, or never reached; the finding's note says which.
  kCrashed,
};
constexpr auto enum_names(LayerStatus /*tag*/) { return std::array{"ran", "skipped", "crashed"}; }

/// The family of algorithm, which decides how rounding errors spread.
enum class Method { kDirect, kWinograd, kFft, kUnknown };
constexpr auto enum_names(Method /*tag*/) {
  return std::array{"direct", "winograd", "fft", "unknown"};
}

/// The library of a launch whose outputs were not computed here.
constexpr const char* kRecordedLibrary = "recorded";

/// How a back end ran a layer.
struct Launch {
  std::string library;    ///< "cuDNN", "cuBLASLt", "OpenBLAS", "firstdiff".
  std::string algorithm;  ///< "implicit_precomp_gemm"; empty if the library offers no choice.
  Method method = Method::kUnknown;
  std::map<std::string, std::string> settings;  ///< Math mode, compute type, workspace bytes.
  std::vector<std::string> kernels;             ///< On the GPU, by name. Empty without CUPTI.

  bool operator==(const Launch&) const = default;
};

/// The values of a source or of a layer's output.
struct TensorRecord {
  std::vector<uint64_t> digests;  ///< One per chunk (kernels/core/digest.h).
  Stored stored = Stored::kNothing;
  /// The dataset with the values: all of them, or those at sample_position(). Tensors with equal
  /// values share one.
  std::string dataset;

  bool operator==(const TensorRecord&) const = default;
};

struct LayerRecord {
  LayerStatus status = LayerStatus::kSkipped;
  Launch launch;
  std::vector<uint64_t> input_digests;  ///< One per input; empty if the inputs were not known.
  Finding finding;
  std::optional<NewNonfinite> nonfinite;

  bool operator==(const LayerRecord&) const = default;
};

enum class ResultKind {
  kReturned,  ///< By a call of the model.
  kRead,  ///< Its values went to Python or to the host: item(), tolist(), numpy(), cpu(), print().
  kGradient,  ///< Of a parameter or of another leaf, as a backward pass left it.
  kKept,      ///< It was still alive at the end, and no layer had read it.
};
constexpr auto enum_names(ResultKind /*tag*/) {
  return std::array{"returned", "read", "gradient", "kept"};
}

/// A tensor that a recorded program took from its layers.
struct ProgramResult {
  TensorId tensor = kNoTensor;  ///< As the program saw it, so it may be a view of a layer's output.
  ResultKind kind = ResultKind::kKept;
  /// Its path in what the model returned ("logits", "0.1", or empty for a bare tensor), the way it
  /// was read ("item"), or the parameter's name.
  std::string name;
  std::optional<int64_t> step;
  int64_t layers_before = 0;  ///< How many layers had run.

  bool operator==(const ProgramResult&) const = default;
};

struct Recording {
  std::string producer;  ///< "firstdiff 0.1.0".
  int64_t referee = 0;   ///< The version of the referee that made the findings.
  Keep keep = Keep::kFull;
  StackDescription stack;
  Graph graph;
  /// One per tensor of the graph. Empty for a mere view, an undefined output, and values that the
  /// run never had.
  std::vector<std::optional<TensorRecord>> tensors;
  std::vector<LayerRecord> layers;     ///< One per layer of the graph.
  Notes notes;                         ///< Whatever was converted, generated or left out.
  std::optional<int64_t> rank;         ///< Of the recorded process, in a job of several.
  std::vector<ProgramResult> results;  ///< In the order of time. Only a PyTorch program has any.

  bool operator==(const Recording&) const = default;
};

}  // namespace firstdiff
