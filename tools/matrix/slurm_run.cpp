#include "tools/matrix/slurm_run.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <set>

#include "base/process.h"
#include "capture/run/backend_choice.h"
#include "capture/stacks/cache.h"
#include "compare/result/fingerprint.h"
#include "tools/inspect/inspect_task.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/merge.h"
#include "tools/matrix/result_reader.h"
#include "tools/matrix/slurm_nodes.h"

namespace firstdiff {
namespace {

/// Each srun is a process with a few sockets on the machine that submits.
constexpr size_t kMostSruns = 128;

/// srun reads these variables as options, and would then give a task only some of a node's GPUs.
constexpr std::array kGpuVariables{
    "SLURM_GPUS",          "SLURM_GPUS_PER_NODE",  "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",       "SLURM_GRES",
    "SLURM_STEP_GRES",     "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES",
    "SLURM_TRES_BIND",     "SLURM_TRES_PER_TASK"};

bool has_option(const SlurmOptions& slurm, const char* start) {
  return std::ranges::any_of(slurm.srun,
                             [&](const std::string& word) { return word.starts_with(start); });
}

bool has_reservation(const SlurmOptions& slurm) {
  return has_option(slurm, "--reservation") || !environment_variable("SLURM_RESERVATION").empty();
}

struct NodeTask {
  NodeTask(size_t index, std::vector<std::string> words) : node(index), srun(std::move(words)) {}

  size_t node;
  CapturedCommand srun;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  bool timed_out = false;
};

/// Under --label or SLURM_LABELIO, srun puts the task's number before each line.
std::string without_labels(const std::string& printed) {
  std::string plain;
  for (const std::string& line : parts_between(printed, '\n'))
    plain += line.substr(line.starts_with("0: ") ? 3 : 0) + "\n";
  return plain;
}

/// A site's prolog or epilog may print around the task's report.
std::string_view report_within(std::string_view printed) {
  const size_t start = printed.find("{\n  \"schema\"");
  if (start == std::string_view::npos) return {};
  printed.remove_prefix(start);
  const size_t end = printed.find("\n}\n");
  return end == std::string_view::npos ? printed : printed.substr(0, end + 2);
}

class SlurmRun {
 public:
  SlurmRun(const ReplayTask& task, const Supervision& supervision, const MatrixOptions& options,
           const SlurmOptions& slurm)
      : supervision_(supervision),
        options_(options),
        slurm_(slurm),
        bundle_(bundle_fingerprint(
            outline("compare", inspect_bundle({task.bundle.path}, supervision)))),
        nodes_(slurm_nodes(slurm.nodes, slurm.partition, has_reservation(slurm),
                           [this] { supervision_.tick(-1, {}); })),
        parts_(nodes_.size()) {}
  SlurmRun(const SlurmRun&) = delete;
  SlurmRun& operator=(const SlurmRun&) = delete;
  /// After an interruption, all the Slurm jobs are stopped at once.
  ~SlurmRun() {
    for (NodeTask& task : running_) task.srun.stop();
  }

  Matrix run() {
    supervision_.say(text("Running on {} through Slurm", count_text(std::ssize(nodes_), "node")));
    const Steps steps{std::vector<std::string>(nodes_.size(), "nodes")};
    for (size_t next = 0; next < nodes_.size() || !running_.empty(); usleep(20'000)) {
      for (; next < nodes_.size() && running_.size() < kMostSruns; ++next) start(next);
      running_.remove_if([this](NodeTask& task) { return has_ended(task); });
      supervision_.tick(static_cast<int64_t>(next - running_.size()), steps);
    }
    return merge_results(std::move(parts_), options_.fail_on);
  }

 private:
  [[nodiscard]] bool names_device(const std::string& device) const {
    return std::ranges::count(options_.devices, device) > 0;
  }

  [[nodiscard]] std::vector<std::string> srun_words(const SlurmNode& node) const {
    std::vector<std::string> words{"env"};
    for (const char* variable : kGpuVariables) words.insert(words.end(), {"-u", variable});
    words.insert(words.end(), {"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + node.name,
                               "--job-name=firstdiff", "--export=ALL"});
    if (in_slurm_allocation()) {
      // A step inherits what its job asked for, and only --gpus overrides every form of that.
      words.emplace_back("--overlap");
      if (node.gpus > 0 && !has_option(slurm_, "--gres="))
        words.push_back(text("--gpus={}", node.gpus));
    } else {
      const bool cpu_only = std::ranges::all_of(
          options_.devices, [](const std::string& device) { return device == "cpu"; });
      const int64_t gpus = cpu_only && names_device("cpu") ? 0 : node.gpus;
      // With a time limit, Slurm ends the job even if this process is killed.
      words.insert(words.end(),
                   {"--partition=" + node.partition, text("--time={}", (slurm_.timeout + 59) / 60),
                    text("--cpus-per-task={}", std::clamp<int64_t>(gpus, 1, node.cpus))});
      if (gpus > 0) words.push_back(text("--gres=gpu:{}", gpus));
    }
    words.insert(words.end(), slurm_.srun.begin(), slurm_.srun.end());
    words.insert(words.end(), {canonical(supervision_.program).string(), "matrix", "--json", "-"});
    words.insert(words.end(), slurm_.task.begin(), slurm_.task.end());
    return words;
  }

  void give_up(size_t node, const std::string& why) {
    parts_[node] = {.cells = {skipped_cell(nodes_[node].name, "", why)}};
  }

  void start(size_t node) {
    if (!nodes_[node].obstacle.empty()) return give_up(node, nodes_[node].obstacle);
    try {
      running_.emplace_back(node, srun_words(nodes_[node]));
    } catch (const Error& error) {
      give_up(node, error.what());
    }
  }

  bool has_ended(NodeTask& task) {
    if (!task.srun.status()) {
      task.timed_out =
          std::chrono::steady_clock::now() - task.start > std::chrono::seconds(slurm_.timeout);
      if (task.timed_out) task.srun.stop();
      return false;
    }
    // Only the report counts: srun can exit with 0 when its node fails.
    const std::string printed = without_labels(task.srun.output());
    try {
      parts_[task.node] = result_of_node(report_within(printed), nodes_[task.node]);
    } catch (const Error& error) {
      give_up(task.node,
              report_within(printed).empty() || task.timed_out ? why_silent(task) : error.what());
    }
    return true;
  }

  [[nodiscard]] std::string why_silent(NodeTask& task) const {
    const std::string errors = task.srun.errors();
    if (task.timed_out) {
      const bool queued = errors.find("queued and waiting") != std::string::npos &&
                          errors.find("has been allocated") == std::string::npos;
      return text("{} after {} s (--node-timeout)", queued ? "still in the queue" : "no result",
                  slurm_.timeout);
    }
    std::string said = complaint_in(errors);
    // The node's name is removed, so that nodes that fail in the same way form one group.
    const std::string name = " " + nodes_[task.node].name;
    if (said.ends_with(name)) said.replace(said.size() - name.size(), name.size(), " the node");
    if (const size_t at = said.find(name + ":"); at != std::string::npos)
      said.erase(at, name.size() + 1);
    return "no result: " + (said.empty() ? "srun " + end_text(task.srun.status().value()) : said);
  }

  [[nodiscard]] Matrix result_of_node(std::string_view report, const SlurmNode& node) const {
    Matrix part = read_result(report, options_.fail_on);
    if (!part.bundle.empty() && part.bundle != bundle_)
      fail("the node has another bundle under the same name");
    std::set<std::string> gpus;
    for (Cell& cell : part.cells) {
      cell.node = node.name;
      if (cell.device.starts_with("cuda:")) gpus.insert(cell.device);
    }
    // A card that has fallen off the bus is not listed, so only the count reveals it.
    const bool wants_all = options_.devices.empty() || names_device("auto");
    const Cell missing = missing_gpus(node.name, node.gpus, std::ssize(gpus));
    const auto says_so = [&](const Cell& cell) { return cell.result.note == missing.result.note; };
    if (wants_all && std::ssize(gpus) < node.gpus && std::ranges::none_of(part.cells, says_so))
      part.cells.push_back(missing);
    if (wants_all && node.gpus_outside_job > 0) {
      part.notes.push_back(
          text("this job holds {} of the {} GPUs of {}; the others were not tested", node.gpus,
               node.gpus + node.gpus_outside_job, node.name));
    }
    return part;
  }

  const Supervision& supervision_;
  const MatrixOptions& options_;
  const SlurmOptions& slurm_;
  std::string bundle_;
  std::vector<SlurmNode> nodes_;
  std::vector<Matrix> parts_;  ///< One for each node.
  std::list<NodeTask> running_;
};

}  // namespace

Matrix supervise_slurm_matrix(const ReplayTask& task, const Supervision& supervision,
                              const MatrixOptions& options, const SlurmOptions& slurm) {
  for (const std::string& device : options.devices) gpu_ordinal(device);
  return SlurmRun(task, supervision, options, slurm).run();
}

}  // namespace firstdiff
