// How python/firstdiff/ describes a call to the core.
//
// The JSON of a Begin or an End holds only what calls of one signature have in common, so each text
// is parsed once. A view's `storage` is therefore a position in the list of that call's storages.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "capture/pytorch/additions.h"
#include "capture/pytorch/messages.h"

namespace firstdiff::live {

using pytorch::OutputView;

/// One of PyTorch's storages, as python/firstdiff/tensors/storages.py packs it.
struct LiveStorage {
  int64_t number = 0;
  std::byte* address = nullptr;
  int64_t bytes = 0;
  /// The address modulo kAlignment, or the nearest at which the elements would be aligned.
  int64_t misalignment = 0;
  int64_t gpu = -1;
  int64_t watched = 0;     ///< Only the operators that Python reports may change the bytes.
  void* stream = nullptr;  ///< PyTorch's current one on that GPU.
};

struct Begin {
  std::string call;
  SharedText arguments;
  bool random = false;
  Permissions permissions;
  std::vector<Tensor> inputs;   ///< Each has the name of its argument.
  std::vector<Tensor> written;  ///< The operands that are written, whether or not they are read.
};

struct TranslatedOperand {
  std::optional<Tensor> view;
  std::optional<double> constant;
  bool drawn = false;  ///< Holds random numbers, so its values are taken after the call.
};

struct Translation {
  std::string op;
  Attributes attributes;
  std::vector<TranslatedOperand> inputs;
  std::vector<Tensor> outputs;
};

struct End {
  std::vector<OutputView> outputs;
  std::optional<Translation> translation;
  std::optional<SharedText> arguments;  ///< Replaces Begin's, if results are lazy views.
  std::vector<std::string> kernels;     ///< Mangled in the JSON, and readable once it is parsed.
  bool random = false;  ///< It has drawn random numbers, though Begin did not say so.
};

/// What differs between calls of one signature, apart from their memory.
struct Naming {
  std::string layer;
  Origin origin;
  std::vector<std::string> weights;  ///< For each input its name if it is a weight, or else empty.
};

/// Takes fields that each end in a NUL: the layer, step, module, source, node, "1" if the loss is
/// scaled, and then the weights.
Naming parse_naming(std::string_view fields);

struct RecorderOptions {
  std::filesystem::path path;
  Keep keep = Keep::kFull;
  std::vector<std::filesystem::path> weights;  ///< Weights that these files hold are left out.
  int64_t socket = -1;                         ///< To the process that writes the bundle.
};
RecorderOptions parse_recorder_options(const std::string& json);

struct Failure {
  std::string reason;
  bool crashed = false;
  std::optional<double> nonfinite;  ///< What the operator made, if only that is known.
};

/// A tensor that the program has taken. Its view's `storage` is a LiveStorage's number.
struct TakenTensor {
  Tensor view;
  ResultKind kind = ResultKind::kRead;
  std::string name;
  std::optional<int64_t> step;
  bool is_copy = false;  ///< It only repeats a result on the host, so reading it is nothing new.
};

/// A rare event. Only the members that it is about are set.
struct Notice {
  std::optional<Failure> failure;  ///< The operator that has begun has no results.
  std::vector<int64_t> ended;      ///< Storages that were freed.
  std::string stack;               ///< A pytorch::Event as JSON.
  std::vector<std::string> notes;
  std::optional<int64_t> rank;
  bool is_last = false;
  bool cut_short = false;
  std::optional<pytorch::SuspectNews> suspect;
  std::vector<TakenTensor> taken;
};
Notice parse_notice(const std::string& json);

/// The texts that have been parsed. It forgets them all once it has many.
class Descriptions {
 public:
  std::shared_ptr<const Begin> begin(const std::string& json);
  std::shared_ptr<const End> end(const std::string& json);

 private:
  std::unordered_map<std::string, std::shared_ptr<const Begin>> begins_;
  std::unordered_map<std::string, std::shared_ptr<const End>> ends_;
};

}  // namespace firstdiff::live
