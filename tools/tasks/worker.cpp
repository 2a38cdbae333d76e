#include "tools/tasks/worker.h"

#include <algorithm>

#include "base/profile.h"
#include "capture/cut/rewrite.h"
#include "capture/cut/weights.h"
#include "capture/pytorch/stack_loading.h"
#include "capture/run/bundle_sources.h"
#include "capture/run/precision.h"
#include "capture/run/shareable.h"
#include "compare/replay/bundle_comparison.h"
#include "compare/replay/check.h"
#include "compare/replay/detail_collector.h"
#include "formats/arrays/array_files.h"
#include "formats/arrays/overwriting.h"
#include "formats/import/load/load_model.h"
#include "formats/import/model/model_files.h"
#include "kernels/cpu/cpu_catalog.h"
#include "kernels/run/work.h"
#include "kernels/shapes/catalog.h"
#include "tools/reduce/case_run.h"
#include "tools/reduce/harvest.h"
#include "tools/tasks/job.h"

namespace firstdiff {
namespace {

class Worker final : public ReplayProgress {
 public:
  Worker(Channel& channel, Job job, const BackendOpener& open)
      : channel_(channel), job_(std::move(job)), open_(open) {}

  /// Sends the last update while the back end is still open: closing a stack takes time, and a
  /// broken one may never manage it.
  void work() {
    Update last;
    try {
      const Timed timed("the whole task");
      last = run_task();
      if (last.report) details_.attach(*last.report);
    } catch (const OutOfMemory& error) {
      last = trouble(Trouble::kOutOfMemory, error.what());
    } catch (const std::bad_alloc&) {
      last = trouble(Trouble::kOutOfMemory, "out of host memory");
    } catch (const StackUnavailable& error) {
      last = trouble(Trouble::kNoStack, error.what());
    } catch (const Stopped& error) {
      last = trouble(Trouble::kStopped, error.what());
    } catch (const DeviceFault& error) {
      last = trouble(Trouble::kDeviceFault, error.what());
    } catch (const std::exception& error) {
      last = trouble(Trouble::kBadInput, error.what());
    }
    print_profile();
    last.done = true;
    send(last);
  }

  void enter(int64_t layer, Phase phase) override { send({.layer = layer, .phase = phase}); }
  void decided(int64_t layer, const LayerReport& row) override {
    send({.layer = layer, .row = row});
  }
  void examined(int64_t index, const LayerRun& layer) override {
    if (job_.details) details_.take_alone(index, layer);
  }

 private:
  DetailCollector* details() { return job_.details ? &details_ : nullptr; }

  void send(const Update& update) { channel_.send(encode_message(update)); }

  /// Without a copy, which for a long recording would be large.
  void send_outline(Report& report) {
    Update update{.report = std::move(report)};
    send(update);
    report = std::move(*update.report);
  }

  static Update trouble(Trouble kind, std::string message) {
    return {.trouble = kind, .message = std::move(message)};
  }

  void announce(const Graph& graph) {
    Steps steps;
    for (const Layer& layer : graph.layers) {
      steps.names.push_back(layer.name);
      steps.work.push_back(work_of(graph, layer));
    }
    send({.steps = steps});
  }

  /// A crafted file can make HDF5 crash or loop, and the supervisor must know which it was.
  Bundle open_watched(const std::filesystem::path& path) {
    send({.opening = path});
    Bundle bundle = open_bundle(path);
    send({});
    return bundle;
  }

  /// With a graph, it is for replaying that.
  Backend& open(std::vector<std::string>& notes, const Graph& graph = {}) {
    backend_ =
        pytorch::open_backend_for(graph, job_.python, job_.device, {job_.libraries}, open_, notes);
    stack_ = backend_->describe();
    send({.stack = stack_});
    return *backend_;
  }

  Update run_task() {
    if (job_.task == Task::kCapture) return {.report = run_capture()};
    if (job_.task == Task::kSurvey)
      return {.stack = survey_stack({job_.libraries}, job_.python.python)};
    if (job_.task == Task::kCensus) return {.gpus = describe_gpus()};
    if (job_.task == Task::kExam) return run_exam();
    Bundle bundle = open_watched(job_.input);
    const std::set<TensorId> shared =
        supply_weights(bundle, job_.weights, job_.task == Task::kPack);
    if (job_.task <= Task::kTrial || job_.task == Task::kCheck)
      require_weights(bundle, !job_.weights.empty());
    if (job_.task <= Task::kTrial && !job_.other.empty()) supply_harvest(bundle, job_.other);
    announce(bundle.recording().graph);
    std::vector<std::string> unreported;
    switch (job_.task) {
      case Task::kReplay: return {.report = run_replay(bundle)};
      case Task::kReduce: return {.report = capture_case(bundle)};
      case Task::kTrial: return {.outcome = run_trial(bundle)};
      case Task::kHarvest:
        harvest(bundle, job_.wanted.layers, open(unreported, bundle.recording().graph),
                job_.replay.run.tuning, job_.output, *this);
        return {};
      case Task::kCut: return {.report = cut(bundle)};
      case Task::kPack:
        if (!job_.weights.empty() && shared.empty())
          fail(
              "no array of --weights matches a weight of the bundle; it may be another checkpoint");
        return {.packing = pack(bundle, job_.pack, shared, job_.output)};
      case Task::kCompareBundles: {
        Bundle other = open_watched(job_.other);
        supply_weights(other, job_.weights);
        return {.report = compare_bundles(bundle, other, job_.replay.judge, job_.replay.tolerance,
                                          *this, details())};
      }
      case Task::kCheck:
        return {.report = check(bundle, job_.replay.tolerance, open(unreported).device(), *this,
                                details(), job_.explained)};
      default:
        if (!job_.tensor.empty()) write_npy(job_.output, *extract_tensor(bundle, job_.tensor));
        return {.recording = std::move(bundle.recording())};
    }
  }

  Report run_capture() {
    const bool recorded = !job_.other.empty();
    ModelOptions given{job_.inputs, job_.shapes, job_.seed};
    const ArrayListing listing = recorded ? list_arrays(job_.other) : ArrayListing{};
    given.recorded = listing.arrays;
    Model model = load_model(job_.input, given, op_catalog());
    for (const std::filesystem::path& target : job_.targets) require_distinct(target, model.files);
    for (const Tensor& tensor : model.graph.tensors) {
      if (!job_.inputs.contains(tensor.name)) listing.require_readable(tensor.name);
    }
    if (const std::optional<Precision> precision = job_.replay.precision) {
      require_range(
          model.graph, *precision, [&](TensorId id) { return model.values.at(id); }, model.notes);
      model = with_precision(std::move(model), *precision);
    }
    CaptureOptions options{.keep = job_.keep, .run = job_.replay.run, .crash = job_.crash};
    if (recorded) options.recorded = match_recorded(listing, model);
    make_shareable(model);
    announce(model.graph);
    std::vector<std::string> notes;
    Backend& backend = open(notes);
    // The notes on the device are about this run; the bundle has the stack's description instead.
    Report report = report_alone("capture", capture(model, backend, options, job_.output, *this));
    if (!recorded) report.notes.insert(report.notes.end(), notes.begin(), notes.end());
    if (!model.files.empty()) report.notes.push_back(files_note(job_.input, model.files));
    return report;
  }

  /// To the supervisor, each test is a layer.
  Update run_exam() {
    take_exam(job_.exam,
              {.working =
                   [&](const std::string& test) {
                     send({.steps = Steps{{test}}, .layer = 0, .phase = Phase::kRunning});
                   },
               .finished = [&](const TestResult& result) { send({.test = result}); }});
    return {};
  }

  Outcome run_trial(const Bundle& bundle) {
    std::optional<CaseRun> run;
    try {
      run.emplace(bundle, job_.wanted, job_.replay);
    } catch (const Unsupported&) {
      return {};
    }
    announce(run->model().graph);
    send({.outcome = run->outline()});
    std::vector<std::string> unreported;
    return run->run(open(unreported, bundle.recording().graph), *this);
  }

  Report capture_case(const Bundle& bundle) {
    Model model = CaseRun(bundle, job_.wanted, job_.replay).model();
    model.notes = job_.notes;
    announce(model.graph);
    std::vector<std::string> notes;
    Backend& backend = open(notes, bundle.recording().graph);
    const CaptureOptions options{
        .keep = Keep::kDigest, .run = job_.replay.run, .crash = job_.crash};
    Report report = report_alone("capture", capture(model, backend, options, job_.output, *this));
    report.notes.insert(report.notes.end(), notes.begin(), notes.end());
    return report;
  }

  [[nodiscard]] Report cut(const Bundle& bundle) const {
    const Slice slice = slice_of(bundle, job_.wanted.layers);
    RewriteOptions options{.notes = job_.notes};
    options.notes.insert(options.notes.begin(), slice_note(bundle.recording().graph, slice));
    return report_alone("capture", rewrite(bundle, slice, options, job_.output).value());
  }

  Report run_replay(const Bundle& bundle) {
    Report report = replay_outline(bundle, job_.replay);
    send_outline(report);
    if (const std::optional<Precision> precision = job_.replay.precision) {
      require_range(
          bundle.recording().graph, *precision,
          [&](TensorId id) { return source_values(bundle, id); }, report.notes);
    }
    Backend& backend = open(report.notes, bundle.recording().graph);
    if (job_.device == "auto" && report.capture_stack.backend == "cuda" &&
        stack_.backend == "cpu") {
      const auto why = std::ranges::find_if(
          report.notes, [](const std::string& note) { return note.starts_with(kRanOnCpu); });
      fail<Stopped>(
          "the bundle is from a GPU, and there is none here to judge{}; --device cpu judges the "
          "CPU",
          why == report.notes.end() ? "" : ", since " + why->substr(kRanOnCpu.size()));
    }
    send_outline(report);  // With the notes on what replays it, in case that crashes.
    replay(bundle, backend, job_.replay, report, *this, details());
    return report;
  }

  Channel& channel_;
  Job job_;
  const BackendOpener& open_;
  std::unique_ptr<Backend> backend_;
  StackDescription stack_;  ///< Of `backend_`, as it was opened.
  DetailCollector details_;
};

}  // namespace

void serve(Channel channel, const BackendOpener& open) {
  const std::optional<std::string> message = channel.receive();
  if (!message) return;
  Job job = decode_job(*message);
  follow_supervisor(job.output);
  Worker(channel, std::move(job), open).work();
}

}  // namespace firstdiff
