// The messages between the program and python/firstdiff/. Both come from the same release.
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

/// The bytes [first, end) of a storage, which follow the message. Tensors refer to it by number.
struct StoragePart {
  int64_t storage = 0;
  int64_t bytes = 0;
  int64_t misalignment = 0;
  int64_t gpu = -1;
  int64_t first = 0;
  int64_t end = 0;
  int64_t shared_at = -1;  ///< If not negative, the bytes lie at this offset in the shared memory.
  bool watched = false;    ///< Only the operators that Python reports may change the bytes.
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
  std::string refusal;  ///< Why the call cannot be recorded.
  bool random = false;
  Permissions permissions;
  std::vector<InputView> inputs;
};

/// Memory that no operator is about to use: fresh from `empty`, handed to Python, or left at the
/// end. The recorder keeps only its digests, and sends an empty reply.
struct IdleMemory {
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
  std::optional<std::string> arguments;  ///< Replaces Begin's, if results are lazy views.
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
  bool cut_short = false;  ///< An error other than a failed check ended the script.
};

/// A message from Python. Only the members that it is about are set.
struct Event {
  // While it records.
  std::optional<Opening> opening;
  std::optional<Begin> begin;
  std::optional<IdleMemory> look;
  std::optional<End> end;
  std::optional<Failure> failure;
  std::optional<Closing> closing;
  std::vector<StoragePart> parts;
  std::vector<int64_t> ended;  ///< Storages that were freed.
  /// The variables by which CUDA numbers the script's GPUs, which the script may have set itself.
  /// They arrive before its first use of a GPU. An unset variable has no value.
  std::map<std::string, std::optional<std::string>> gpu_numbering;

  std::optional<StackDescription> stack;
  std::vector<std::string> files;  ///< The mapped libraries; goes with `stack`.

  // These answer a request. The values of `results` follow the message.
  int64_t gpus = 0;
  std::vector<TensorType> results;
  std::vector<std::string> kernels;
  std::string refusal;
  std::string fault;
  std::string corrupt_transfer;
  std::string out_of_memory;
};

/// The bytes of `blocks` follow the message. An input's `storage` is an index into `blocks`.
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

/// A message to the Python process that is being recorded.
struct Reply {
  std::string error;
  std::optional<Request> request;
  std::string verdict;
  std::string report;
  std::string shared_memory;  ///< A path. Only the first reply has it.
  std::string shared_label;   ///< What the link at that path must hold.
};

/// The functions that receive throw Hangup if Python has gone.
nlohmann::json receive_json(Channel& channel);
Event receive_event(Channel& channel);
void receive_bytes(Channel& channel, std::span<std::byte> to);

void send_message(Channel& channel, const Request& request);
void send_message(Channel& channel, const Reply& reply);
void send_message(Channel& channel, const std::map<std::string, std::string>& texts);

}  // namespace firstdiff::pytorch
