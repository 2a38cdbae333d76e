#include "tools/matrix/matrix_run.h"

#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "base/anonymous.h"
#include "capture/run/backend_choice.h"
#include "capture/run/precision.h"
#include "capture/stacks/cache.h"
#include "compare/result/bundle_mark.h"
#include "tools/bisect/contender.h"
#include "tools/matrix/cell.h"
#include "tools/matrix/slurm_nodes.h"

namespace firstdiff {
namespace {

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

template <class Item>
void add_once(std::vector<Item>& items, const Item& item) {
  if (std::find(items.begin(), items.end(), item) == items.end()) items.push_back(item);
}

/// Ends a device's thread, and with it its worker.
struct Abandoned : std::exception {};

class MatrixRun {
 public:
  MatrixRun(Job job, const Supervision& supervision, const MatrixOptions& options)
      : job_(std::move(job)), supervision_(supervision), options_(options) {
    job_.task = Task::kReplay;
    job_.replay.judge = Judge::kReplay;
    matrix_.fail_on = options.fail_on;
  }

  Matrix run() {
    choose_devices();
    choose_stacks();
    fetch_stacks();
    for (Matrix& part : replay_on_all_devices()) {
      if (!part.bundle.empty()) matrix_.bundle = part.bundle;
      add_notes(matrix_, part.notes);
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

  /// Without a GPU it stays "auto", for the replay to say whether the CPU will do, and why.
  void add_every_gpu() {
    Supervision plain = supervision_;
    plain.stacks.clear();
    const Census census = supervise_census(plain);
    for (size_t gpu = 0; gpu < census.gpus.size(); ++gpu) add_once(devices_, text("cuda:{}", gpu));
    if (census.gpus.empty()) add_once(devices_, std::string("auto"));
    why_no_gpus_ = census.problem;
    if (const int64_t listed = gpus_given_by_slurm(); listed > std::ssize(census.gpus))
      matrix_.cells.push_back(missing_gpus("", listed, std::ssize(census.gpus)));
  }

  void choose_stacks() {
    const Recording recording = supervise_inspection({Task::kInspect, job_.input}, supervision_);
    const bool from_pytorch = has_framework_calls(recording.graph);
    job_.device = devices_ == std::vector<std::string>{"cpu"} ? "cpu" : "auto";
    std::vector<std::string> typed;
    for (const std::string& stack : options_.stacks) add_once(typed, stack);
    for (const std::string& stack : typed)
      stacks_.push_back(contender_named(stack, job_, from_pytorch));
    if (stacks_.empty()) stacks_.emplace_back();
    if (from_pytorch) {
      settle_python(stacks_, job_, supervision_, matrix_.notes);
    } else if (!job_.python.python.empty()) {
      fail("--python is for a bundle that was recorded from PyTorch, and this one was not");
    }
    if (needs_gpu(recording, job_) && devices_ == std::vector<std::string>{"auto"})
      skip_downloads();
  }

  void skip_downloads() {
    for (Contender& stack : stacks_) {
      if (!stack.packages || stack.packages->is_fetched()) continue;
      stack.packages.reset();
      stack.result.standing = Standing::kSkipped;
      stack.result.note = unfetched_note(why_no_gpus_);
    }
  }

  void fetch_stacks() {
    if (const std::string commands = download_commands(stacks_); !commands.empty())
      options_.say("Each of these is downloaded, and may take from 0.3 to several GB:" + commands);
    for (Contender& stack : stacks_) {
      try {
        if (stack.packages) stack.packages->fetch([&] { tick(-1, {}); });
      } catch (const StackUnavailable& error) {
        stack.result.standing = Standing::kSkipped;
        stack.result.note = anonymous(error.what());
      }
    }
  }

  void tick(int64_t done, const Steps& steps) const {
    if (supervision_.tick) supervision_.tick(done, steps);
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
          tick(finished_, steps);
        parts.push_back(part.get());
      }
      // A Ctrl-C reaches the workers too, and what it did to them is no result.
      tick(finished_, steps);
    } catch (...) {
      abandoned_ = true;
      throw;
    }
    return parts;
  }

  Matrix replay_on(const std::string& device) {
    Matrix part;
    bool ran_without_libraries = false;
    for (const Contender& stack : stacks_) {
      // The CPU calls no CUDA library, so one replay stands for all the stacks that are only that.
      if (device != "cpu" || !stack.place.python.empty()) {
        add_replay(device, stack, part);
      } else if (!std::exchange(ran_without_libraries, true)) {
        add_replay(device, {}, part);
      }
      ++finished_;
    }
    return part;
  }

  void add_replay(const std::string& device, const Contender& stack, Matrix& part) const {
    Cell cell{.device = device, .result = stack.result};
    try {
      if (stack.result.standing != Standing::kSkipped) {
        const Report report = replay(device, stack.place);
        cell = cell_of(report, options_.fail_on);
        cell.device = device == "auto" ? device_taken(report, part) : device;
        part.bundle = bundle_mark(report);
        for (const std::string& note : report.notes) {
          if (note.starts_with("replayed with ") || note.starts_with("judged by ") ||
              note.starts_with("ran on the CPU") || note.starts_with(kMinusInfinityNote))
            part.notes.push_back(note);
        }
      }
    } catch (const Abandoned&) {
      throw;
    } catch (const std::exception& error) {
      cell.result = {.standing = Standing::kSkipped, .note = anonymous(error.what())};
    }
    if (cell.device == "auto") cell.device.clear();
    cell.result.name = stack.result.name;
    if (!options_.tuning.empty()) cell.options.push_back(options_.tuning);
    part.cells.push_back(std::move(cell));
  }

  /// A replay may find a GPU though none could be listed, as PyTorch does beside a build without
  /// CUDA. There may then be more.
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
    Job job = job_;
    Supervision supervision = supervision_;
    const StackPlace whole = completed_place(place, job_, supervision_);
    job.device = device;
    job.python.python = whole.python;
    supervision.stacks = whole.folders;
    supervision.tick = [this](int64_t /*step*/, const Steps& /*steps*/) {
      if (abandoned_) throw Abandoned();
    };
    return supervise_report(job, supervision);
  }

  Job job_;
  const Supervision& supervision_;
  const MatrixOptions& options_;
  std::vector<std::string> devices_;
  std::string why_no_gpus_;
  std::vector<Contender> stacks_;
  Matrix matrix_;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

Matrix supervise_matrix(const Job& job, const Supervision& supervision,
                        const MatrixOptions& options) {
  return MatrixRun(job, supervision, options).run();
}

}  // namespace firstdiff
