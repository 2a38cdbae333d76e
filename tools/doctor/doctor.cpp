#include "tools/doctor/doctor.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "base/enum_names.h"
#include "base/pending_file.h"
#include "base/suggest.h"
#include "capture/stacks/stack_finder.h"
#include "tools/capture/capture_task.h"
#include "tools/common/replay_task.h"
#include "tools/doctor/conclusion.h"
#include "tools/doctor/counters.h"
#include "tools/doctor/hardware_test.h"
#include "tools/doctor/models.h"
#include "tools/stacks/inspected_stack.h"

namespace firstdiff {
namespace {

constexpr double kRoundSeconds = 30;
/// The shares of a round's time that go to the tests whose length can be chosen.
constexpr double kMemoryShare = 0.15;
constexpr double kArithmeticShare = 0.25;
/// No step of a test without libraries takes more than a few seconds.
constexpr double kHardwareTestTimeout = 60;
constexpr int64_t kModelRuns = 3;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class Doctor {
 public:
  Doctor(const DoctorOptions& options, const Supervision& supervision)
      : options_(options),
        supervision_(supervision),
        hardware_supervision_(supervision),
        models_(doctor_models(options.probes)) {
    hardware_supervision_.timeout = supervision.timeout.value_or(kHardwareTestTimeout);
    hardware_supervision_.loading_timeout = kHardwareTestTimeout;
    hardware_supervision_.stacks.clear();
    std::vector<std::string> names = all_names<TestGroup>();
    for (const DoctorModel& model : models_) names.push_back(model.name);
    for (const std::string& name : options.only) {
      if (std::ranges::count(names, name) == 0)
        fail("--only '{}' is no group of tests and no model; {}", name, suggest(name, names));
    }
    const PreparedStack checked(supervision.stacks);
  }

  DoctorResult run() {
    const auto start = std::chrono::steady_clock::now();
    result_.only = options_.only;
    if (find_gpus()) {
      inspect_libraries();
      for (const auto& [gpu, facts] : result_.gpus) run_rounds(gpu);
      rerun_failed_rounds();
      read_counters();
    }
    std::ranges::stable_sort(
        result_.tests, {}, [](const TestResult& test) { return std::pair(test.gpu, test.group); });
    result_.seconds = seconds_since(start);
    conclude(result_);
    return result_;
  }

 private:
  [[nodiscard]] bool wants(TestGroup group, const std::string& model = "") const {
    return options_.only.empty() || std::ranges::count(options_.only, name_of(group)) > 0 ||
           std::ranges::count(options_.only, model) > 0;
  }

  bool find_gpus() {
    const GpuList gpu_list = list_gpus(hardware_supervision_);
    if (gpu_list.gpus.empty()) {
      add_round(result_.tests,
                {.group = TestGroup::kLibraries, .name = "driver", .detail = gpu_list.problem});
      return false;
    }
    for (const int64_t gpu : options_.gpus) {
      if (gpu >= std::ssize(gpu_list.gpus)) {
        fail("there is no cuda:{}; the driver sees {}", gpu,
             count_text(std::ssize(gpu_list.gpus), "GPU"));
      }
    }
    for (int64_t gpu = 0; gpu < std::ssize(gpu_list.gpus); ++gpu) {
      if (options_.gpus.empty() || std::ranges::count(options_.gpus, gpu) > 0) {
        result_.gpus[gpu] = gpu_list.gpus[gpu];
      } else {
        result_.left_out.push_back(gpu);
      }
    }
    return true;
  }

  void inspect_libraries() {
    const InspectedStack inspected = inspect_stack("", {supervision_.stacks}, supervision_);
    result_.libraries = inspected.loaded;
    if (!wants(TestGroup::kLibraries)) return;
    TestResult result{.group = TestGroup::kLibraries,
                      .name = "mixture",
                      .health = Health::kPassed,
                      .detail = "none"};
    if (!inspected.problem.empty() || inspected.mixed) {
      result.health = inspected.mixed ? Health::kWarning : Health::kNotRun;
      result.detail = inspected.problem.empty() ? mixture_in(inspected.loaded) : inspected.problem;
    }
    add_round(result_.tests, result);
  }

  void run_rounds(int64_t gpu) {
    const auto start = std::chrono::steady_clock::now();
    const double seconds = options_.minutes ? *options_.minutes * 60 : kRoundSeconds;
    for (uint64_t round = 1;; ++round) {
      run_round(gpu, round, std::min(seconds, kRoundSeconds));
      const double spent = seconds_since(start);
      const auto on_it = [&](const TestResult& test) {
        return test.gpu == gpu && test.health != Health::kAbsent;
      };
      if (!options_.minutes || std::ranges::none_of(result_.tests, on_it) ||
          spent + spent / static_cast<double>(round) / 2 >= seconds)
        return;
      const auto failed = std::ranges::count(result_.tests, Health::kFailed, &TestResult::health);
      supervision_.say(text("cuda:{}: round {}, {:.0f} of {:.0f} s, {} failed so far", gpu, round,
                            spent, seconds, count_text(failed, "test")));
    }
  }

  void run_round(int64_t gpu, uint64_t round, double seconds) {
    run_tests({.group = TestGroup::kCopies, .gpu = gpu});
    run_tests({.group = TestGroup::kMemory, .gpu = gpu, .seconds = seconds * kMemoryShare});
    run_tests({.group = TestGroup::kArithmetic, .gpu = gpu, .seconds = seconds * kArithmeticShare});
    for (const auto& [peer, facts] : result_.gpus) {
      if (peer != gpu) run_tests({.group = TestGroup::kLinks, .gpu = gpu, .peer = peer});
    }
    if (result_.gpus.size() == 1 && wants(TestGroup::kLinks)) {
      add_round(result_.tests, {.group = TestGroup::kLinks,
                                .name = "to other GPUs",
                                .gpu = gpu,
                                .health = Health::kAbsent,
                                .detail = "only one GPU is tested"});
    }
    for (const DoctorModel& model : models_) {
      if (wants(model.group(), model.name)) add_round(result_.tests, try_model(model, gpu, round));
    }
  }

  /// Gives cards that ran fewer rounds the data on which another card failed.
  void rerun_failed_rounds() {
    for (const TestResult& failed : std::vector(result_.tests)) {
      if (failed.health != Health::kFailed || !runs_model(failed.group)) continue;
      const DoctorModel& model = *std::ranges::find(models_, failed.name, &DoctorModel::name);
      for (const TestResult& other : std::vector(result_.tests)) {
        if (other.group == failed.group && other.name == failed.name &&
            other.health == Health::kPassed && static_cast<uint64_t>(other.rounds) < failed.round)
          add_round(result_.tests, try_model(model, other.gpu.value(), failed.round));
      }
    }
  }

  void run_tests(HardwareTestTask task) {
    if (!wants(task.group)) return;
    task.seed = std::random_device()();
    for (TestResult& result : supervise_hardware_test(task, hardware_supervision_))
      add_round(result_.tests, std::move(result));
  }

  TestResult try_model(const DoctorModel& model, int64_t gpu, uint64_t round) {
    TestResult result{.group = model.group(), .name = model.name, .gpu = gpu, .round = round};
    result.detail = unmet_need(model, result_.gpus.at(gpu), result_.libraries);
    if (!result.detail.empty()) {
      result.health = Health::kAbsent;
      return result;
    }
    try {
      // Neither file is published, so both are removed at the end of this block.
      const std::filesystem::path unused =
          std::filesystem::temp_directory_path() / "firstdiff-doctor";
      const PendingFile source(unused, true);
      const PendingFile bundle(unused, true);
      std::ofstream(source.path()) << model.contents;
      const CaptureTask capture{.model = model.file.empty() ? source.path() : model.file,
                                .output = bundle.path(),
                                .shapes = model.shapes,
                                .seed = round > 1 ? std::optional(round) : std::nullopt,
                                .keep = Keep::kDigest,
                                .device = text("cuda:{}", gpu),
                                .run_options = {.repeat = kModelRuns}};
      take_capture(result, model, supervise_capture(capture, supervision_));
      if (result.health == Health::kFailed && result.fault < Verdict::kUnstable) {
        const ReplayTask replay{.bundle = {bundle.path()},
                                .device = capture.device,
                                .options = {.judge = Judge::kReplay}};
        take_replay(result, supervise_replay(replay, supervision_));
      }
    } catch (const Error& error) {
      if (result.health != Health::kFailed) result.detail = error.what();
    }
    return result;
  }

  void read_counters() {
    if (!wants(TestGroup::kCounters)) return;
    const GpuList gpu_list = list_gpus(hardware_supervision_);
    for (auto& [gpu, facts] : result_.gpus) {
      // Ordinals shift when a GPU is lost.
      const auto now = std::ranges::find(gpu_list.gpus, facts.address, &GpuFacts::address);
      const GpuFacts gone{.no_figures = "the driver no longer lists the GPU"};
      add_round(result_.tests,
                judge_counters(gpu, facts, now == gpu_list.gpus.end() ? gone : *now));
      if (now != gpu_list.gpus.end()) facts.figures = now->figures;
    }
  }

  const DoctorOptions& options_;
  const Supervision& supervision_;
  Supervision hardware_supervision_;
  std::vector<DoctorModel> models_;
  DoctorResult result_;
};

}  // namespace

DoctorResult run_doctor(const DoctorOptions& options, const Supervision& supervision) {
  return Doctor(options, supervision).run();
}

}  // namespace firstdiff
