// What the program and python/firstdiff/ tell each other. The two come from one release.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/process.h"
#include "formats/core/recording.h"

namespace firstdiff::pytorch {

/// The other side has gone.
class Hangup : public Error {
 public:
  Hangup() : Error("the Python process has gone") {}
};

/// The bytes [first, end) of a storage follow the message. Tensors name it by its number.
struct StoragePart {
  int64_t storage = 0;
  int64_t bytes = 0;
  int64_t misalignment = 0;
  int64_t gpu = -1;
  int64_t first = 0;
  int64_t end = 0;
  int64_t shared_at = -1;  ///< If not negative, they lie there in the shared memory instead.
  bool watched = false;    ///< Only operators that Python sends may change them.
};

struct InputView {
  Tensor view;
  SourceKind kind = SourceKind::kInput;
};

struct Begin {
  std::string name;
  std::string source;  ///< The script's line: "train.py:40".
  std::string call;
  std::string arguments;
  std::string refusal;  ///< Why it cannot be written down.
  bool random = false;
  Permissions permissions;
  std::vector<InputView> inputs;
};

/// Memory that no operator is about to use: fresh from `empty`, handed to Python, or left at the
/// end. Only its digests are kept. It gets an empty reply.
struct Look {
  std::string name;
  std::string source;
};

struct OutputView {
  Tensor view;
  Role role = Role::kValue;
  int64_t result = 0;
  bool padded = false;
};

struct TranslatedOperand {
  std::optional<Tensor> view;
  std::optional<double> constant;
  bool drawn = false;  ///< It has the values from after the call.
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
  std::optional<std::string> arguments;  ///< In place of the first, if results are lazy views.
  std::vector<std::string> kernels;
};

struct Failure {
  std::string reason;
  bool crashed = false;
};

struct Opening {
  std::filesystem::path path;
  Keep keep = Keep::kFull;
  bool force = false;
  int64_t death_notice = -1;  ///< An inherited socket, to which Python writes as a signal ends it.
};

struct Closing {
  std::vector<std::string> notes;
  bool cut_short = false;  ///< By an error other than a failed check.
};

/// A message from Python, with whichever parts are news.
struct Event {
  // While it records.
  std::optional<Opening> opening;
  std::optional<Begin> begin;
  std::optional<Look> look;
  std::optional<End> end;
  std::optional<Failure> failure;
  std::optional<Closing> closing;
  std::vector<StoragePart> parts;
  std::vector<int64_t> ended;  ///< Storages that were freed.
  /// The variables by which CUDA numbers the script's GPUs, which it may have set itself. They come
  /// before its first use of a GPU. One that is not set has no value.
  std::map<std::string, std::optional<std::string>> gpu_numbering;

  std::optional<StackDescription> stack;
  std::vector<std::string> files;  ///< The mapped libraries; goes with `stack`.

  // In answer to a request. The values of `results` follow.
  int64_t gpus = 0;
  std::vector<TensorType> results;
  std::vector<std::string> kernels;
  std::string refusal;
  std::string fault;
  std::string out_of_memory;
};

/// The bytes of `blocks` follow. The storage of an input is a position among them.
struct Request {
  std::string task;  ///< "run", "reference", "describe" or "libraries".
  std::string call;
  std::string arguments;
  Permissions permissions;
  std::vector<Storage> blocks;
  std::vector<Tensor> inputs;
  std::vector<OutputView> outputs;
  bool random = false;
  bool has_tolerance = false;
  bool all_on_gpu = false;  ///< The bundle is from a CPU.
  int64_t gpu = -1;         ///< In a replay's first request, and for a recording's reference.
};

/// To a recording process.
struct Reply {
  std::string error;
  std::optional<Request> request;
  std::string verdict;
  std::string report;
  std::string shared_memory;  ///< A path, in the first.
  std::string shared_label;   ///< What the link at that path must hold.
};

/// They throw Hangup.
nlohmann::json receive_json(Channel& channel);
Event receive_event(Channel& channel);
void receive_bytes(Channel& channel, std::span<std::byte> to);

void send_message(Channel& channel, const Request& request);
void send_message(Channel& channel, const Reply& reply);
void send_message(Channel& channel, const std::map<std::string, std::string>& texts);

}  // namespace firstdiff::pytorch
