#include "tools/matrix/matrix_run.h"

#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "base/anonymous.h"
#include "capture/run/backend_choice.h"
#include "capture/stacks/cache.h"
#include "compare/result/fingerprint.h"
#include "tools/bisect/candidate_stack.h"
#include "tools/inspect/inspect_task.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/slurm_nodes.h"
#include "tools/stacks/gpu_list.h"

namespace firstdiff {
namespace {

/// The notes of a replay that a matrix repeats.
constexpr std::array kNotesOnTheRun{NoteKind::kReplayOption, NoteKind::kTolerance,
                                    NoteKind::kRanOnCpu, NoteKind::kMinusInfinity};

std::string this_node() {
  if (std::string name = environment_variable("SLURMD_NODENAME"); !name.empty()) return name;
  utsname machine{};
  uname(&machine);
  return machine.nodename;
}

/// Jobs that share a node each call their own card cuda:0.
std::string visible_card(const std::string& device) {
  if (!device.starts_with("cuda:")) return "";
  const auto visible = parts_between(environment_variable("CUDA_VISIBLE_DEVICES"), ',');
  const int ordinal = gpu_ordinal(device);
  return ordinal >= std::ssize(visible) || visible[ordinal] == std::to_string(ordinal)
             ? ""
             : visible[ordinal];
}

/// Ends a device's thread, and with it its worker.
struct Abandoned : std::exception {};

class MatrixRun {
 public:
  MatrixRun(ReplayTask task, const Supervision& supervision, const MatrixOptions& options)
      : task_(std::move(task)), supervision_(supervision), options_(options) {
    task_.options.judge = Judge::kReplay;
    matrix_.fail_on = options.fail_on;
  }

  Matrix run() {
    choose_devices();
    choose_stacks();
    fetch_stacks();
    for (Matrix& part : replay_on_all_devices()) {
      if (!part.bundle.empty()) matrix_.bundle = part.bundle;
      for (const Note& note : part.notes) add_once(matrix_.notes, note);
      std::move(part.cells.begin(), part.cells.end(), std::back_inserter(matrix_.cells));
    }
    for (Cell& cell : matrix_.cells) {
      cell.node = this_node();
      cell.card = visible_card(cell.device);
    }
    return std::move(matrix_);
  }

 private:
  void choose_devices() {
    for (const std::string& device : options_.devices) gpu_ordinal(device);
    for (const std::string& device : options_.devices) {
      if (device == "auto") {
        add_every_gpu();
      } else {
        add_once(devices_, device == "cpu" ? device : text("cuda:{}", gpu_ordinal(device)));
      }
    }
    if (options_.devices.empty()) add_every_gpu();
  }

  /// Without a GPU the device stays "auto", so that the replay decides whether the CPU will do.
  void add_every_gpu() {
    Supervision plain = supervision_;
    plain.stacks.clear();
    const GpuList gpu_list = list_gpus(plain);
    for (size_t gpu = 0; gpu < gpu_list.gpus.size(); ++gpu)
      add_once(devices_, text("cuda:{}", gpu));
    if (gpu_list.gpus.empty()) add_once(devices_, "auto");
    why_no_gpus_ = gpu_list.problem;
    if (const int64_t listed = gpus_given_by_slurm(); listed > std::ssize(gpu_list.gpus))
      matrix_.cells.push_back(missing_gpus("", listed, std::ssize(gpu_list.gpus)));
  }

  void choose_stacks() {
    const Recording recording = inspect_bundle({task_.bundle.path}, supervision_);
    const bool from_pytorch = has_framework_calls(recording.graph);
    task_.device = devices_ == std::vector<std::string>{"cpu"} ? "cpu" : "auto";
    std::vector<std::string> typed;
    for (const std::string& stack : options_.stacks) add_once(typed, stack);
    for (const std::string& stack : typed)
      stacks_.push_back(candidate_named(stack, task_, from_pytorch));
    if (stacks_.empty()) stacks_.emplace_back();
    if (from_pytorch) {
      choose_shared_python(stacks_, task_, supervision_, matrix_.notes);
    } else if (!task_.python.python.empty()) {
      fail("--python is for a bundle that was recorded from PyTorch, and this one was not");
    }
    if (needs_gpu(recording, task_) && devices_ == std::vector<std::string>{"auto"})
      skip_downloads();
  }

  void skip_downloads() {
    for (CandidateStack& stack : stacks_) {
      if (!stack.packages || stack.packages->is_fetched()) continue;
      stack.packages.reset();
      stack.skip(unfetched_note(why_no_gpus_));
    }
  }

  void fetch_stacks() {
    if (const std::string commands = download_commands(stacks_); !commands.empty())
      supervision_.say("Each of these is downloaded, and may take from 0.3 to several GB:" +
                       commands);
    for (CandidateStack& stack : stacks_) {
      try {
        if (stack.packages) stack.packages->fetch([&] { supervision_.tick(-1, {}); });
      } catch (const StackUnavailable& error) {
        stack.skip(anonymous(error.what()));
      }
    }
  }

  std::vector<Matrix> replay_on_all_devices() {
    std::vector<std::future<Matrix>> running;
    std::vector<Matrix> parts;
    const Steps steps{std::vector<std::string>(devices_.size() * stacks_.size(), "replays")};
    try {
      for (const std::string& device : devices_)
        running.push_back(std::async(std::launch::async, [&] { return replay_on(device); }));
      for (std::future<Matrix>& part : running) {
        while (part.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
          supervision_.tick(finished_, steps);
        parts.push_back(part.get());
      }
      // A Ctrl-C also kills the workers. This tick throws before their deaths can count as results.
      supervision_.tick(finished_, steps);
    } catch (...) {
      abandoned_ = true;
      throw;
    }
    return parts;
  }

  Matrix replay_on(const std::string& device) {
    Matrix part;
    bool ran_without_libraries = false;
    for (const CandidateStack& stack : stacks_) {
      // The CPU calls no CUDA library, so one replay covers all stacks that are not Pythons.
      if (device != "cpu" || !stack.place.python.empty()) {
        add_replay(device, stack, part);
      } else if (!std::exchange(ran_without_libraries, true)) {
        add_replay(device, {}, part);
      }
      ++finished_;
    }
    return part;
  }

  void add_replay(const std::string& device, const CandidateStack& stack, Matrix& part) const {
    Cell cell{.device = device, .result = stack.result};
    try {
      if (stack.result.status != StackStatus::kSkipped) {
        const Report report = replay(device, stack.place);
        cell = cell_of(report, options_.fail_on);
        cell.device = device == "auto" ? device_taken(report, part) : device;
        part.bundle = bundle_fingerprint(report);
        for (const Note& note : report.notes) {
          if (std::ranges::count(kNotesOnTheRun, note.kind) > 0) part.notes.push_back(note);
        }
      }
    } catch (const Abandoned&) {
      throw;
    } catch (const std::exception& error) {
      cell.result = {.status = StackStatus::kSkipped, .note = anonymous(error.what())};
    }
    if (cell.device == "auto") cell.device.clear();
    cell.result.name = stack.result.name;
    if (!options_.tuning.empty()) cell.options.push_back(options_.tuning);
    part.cells.push_back(std::move(cell));
  }

  /// A replay may find a GPU though none could be listed, as PyTorch does when firstdiff was built
  /// without CUDA. Any further GPUs then go untested, which a skipped cell reports.
  std::string device_taken(const Report& report, Matrix& part) const {
    std::string backend = report.replay_stack.value_or(StackDescription{}).backend;
    if (backend != "cuda") return backend;
    part.cells.push_back(skipped_cell(
        "", "",
        text("any GPU but the first, as they could not be listed ({}); name each with --device",
             why_no_gpus_)));
    return "cuda:0";
  }

  [[nodiscard]] Report replay(const std::string& device, const StackPlace& place) const {
    ReplayTask task = task_;
    Supervision supervision = supervision_;
    const StackPlace whole = completed_place(place, task_, supervision_);
    task.device = device;
    task.python.python = whole.python;
    supervision.stacks = whole.folders;
    supervision.tick = [this](int64_t /*step*/, const Steps& /*steps*/) {
      if (abandoned_) throw Abandoned();
    };
    return supervise_replay(task, supervision);
  }

  ReplayTask task_;
  const Supervision& supervision_;
  const MatrixOptions& options_;
  std::vector<std::string> devices_;
  std::string why_no_gpus_;
  std::vector<CandidateStack> stacks_;
  Matrix matrix_;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

Matrix supervise_matrix(const ReplayTask& task, const Supervision& supervision,
                        const MatrixOptions& options) {
  return MatrixRun(task, supervision, options).run();
}

}  // namespace firstdiff
