// The messages between the program and python/firstdiff/. Both come from the same release.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <boost/describe/class.hpp>
#include "base/error.h"
#include "base/process.h"
#include "formats/core/recording.h"

namespace firstdiff::pytorch {

/// The other side has gone.
class Hangup : public Error {
 public:
  Hangup() : Error("the Python process has gone") {}
};

struct OutputView {
  Tensor view;
  Role role = Role::kValue;
  int64_t result = 0;
  bool padded = false;
};
BOOST_DESCRIBE_STRUCT(OutputView, (), (view, role, result, padded))

struct Opening {
  std::filesystem::path path;
  Keep keep = Keep::kFull;
  bool force = false;
  std::filesystem::path json;  ///< Where the JSON report goes, if anywhere.
  std::string command;         ///< "capture" or "watch", for that report.
  int64_t shared_memory = -1;  ///< An inherited file.
  int64_t death_notice = -1;   ///< An inherited socket, to which Python writes as a signal ends it.
  bool is_provisional = false;  ///< The `record` command will give the bundle its name.
};

/// A message from Python. Only the members that it is about are set.
struct Event {
  std::optional<Opening> opening;  ///< The first message of a recording.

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

/// The bytes of `blocks` follow a request to run or to cut. An input's `storage` is an index into
/// `blocks`.
struct Request {
  std::string task;  ///< "run", "cut", "reference", "describe" or "libraries".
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
  std::vector<std::string> imports;  ///< In a replay's first request, which is then answered.
};

/// A message to the Python process that is being recorded.
struct Reply {
  std::string error;
  std::string verdict;
  std::string report;
  std::string summary;  ///< JSON with the first divergence, the first NaN and the exit codes.
};

/// The functions that receive throw Hangup if Python has gone.
nlohmann::json receive_json(Channel& channel);
Event receive_event(Channel& channel);
Event parse_event(const std::string& json);
void receive_bytes(Channel& channel, std::span<std::byte> to);

void send_message(Channel& channel, const Request& request);
void send_message(Channel& channel, const Reply& reply);
void send_message(Channel& channel, const std::map<std::string, std::string>& texts);

}  // namespace firstdiff::pytorch
