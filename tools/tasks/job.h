// What the supervisor asks of a worker, and what the worker answers.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/pytorch/torch_backend.h"
#include "capture/record/capture.h"
#include "compare/replay/replay.h"
#include "tools/doctor/exam.h"
#include "tools/pack/pack.h"
#include "tools/reduce/case.h"

namespace firstdiff {

/// Those up to kTrial run layers on a stack. kReduce captures a case, and kTrial only runs it.
/// Those from kSurvey on read no file.
enum class Task {
  kCapture,
  kReplay,
  kReduce,
  kHarvest,
  kTrial,
  kCompareBundles,
  kCheck,
  kInspect,
  kCut,
  kPack,
  kSurvey,
  kCensus,
  kExam
};
constexpr auto enum_names(Task /*tag*/) {
  return std::array{"capture",         "replay", "reduce",  "harvest", "trial",
                    "compare_bundles", "check",  "inspect", "cut",     "pack",
                    "survey",          "census", "exam"};
}

struct Job {
  Task task = Task::kCapture;
  std::filesystem::path input;   ///< The model, or the bundle.
  std::filesystem::path other;   ///< The second bundle, the file of --recorded, or a harvest.
  std::filesystem::path output;  ///< A PendingFile's path.
  std::string device = "auto";
  std::vector<std::filesystem::path> libraries;  ///< StackFiles::libraries.

  std::map<std::string, std::filesystem::path> inputs;
  std::map<std::string, Shape> shapes;
  std::optional<uint64_t> seed;
  Keep keep = Keep::kFull;
  std::optional<Crash> crash;
  /// What a capture will write, none of which may be a file that the model names.
  std::vector<std::filesystem::path> targets;

  ReplayOptions
      replay;  ///< Its `precision` and `run` serve a capture too, and its `tolerance` a check.
  pytorch::PythonChoice python;
  std::string tensor;                ///< For an inspection to extract to `output`.
  bool details = false;              ///< Collect what only the HTML report shows.
  bool until_fault = false;          ///< End a replay at the first layer that fails in it.
  std::optional<int64_t> explained;  ///< The layer of check's --explain.

  std::vector<std::filesystem::path> weights;
  Case wanted;
  std::vector<std::string> notes;  ///< For the bundle of a case or a cut.
  PackOptions pack;
  Exam exam;
};

/// Why a worker gave up.
enum class Trouble { kBadInput, kOutOfMemory, kNoStack, kDeviceFault, kStopped };
constexpr auto enum_names(Trouble /*tag*/) {
  return std::array{"bad_input", "out_of_memory", "no_stack", "device_fault", "stopped"};
}

/// What a run goes through: usually its layers.
struct Steps {
  std::vector<std::string> names;
  std::vector<double> work;  ///< Of each, in any one unit; empty if that is not known.
};

/// A message from the worker, with whichever parts are news.
struct Update {
  std::optional<std::filesystem::path> opening;  ///< A bundle, until the next update.
  std::optional<Steps> steps;
  std::optional<StackDescription> stack;
  std::optional<int64_t> layer;  ///< Goes with `phase` or `row`.
  std::optional<Phase> phase;
  std::optional<LayerReport> row;
  std::optional<Report> report;  ///< An outline, or the result.
  std::optional<Recording> recording;
  std::optional<Outcome> outcome;  ///< An outline, or the result.
  std::optional<Packing> packing;
  std::optional<std::vector<GpuFacts>> gpus;
  std::optional<TestResult> test;
  std::optional<Trouble> trouble;
  std::string message;  ///< Goes with `trouble`.
  bool done = false;
};

std::string encode_message(const Job& job);
std::string encode_message(const Update& update);
Job decode_job(const std::string& message);
Update decode_update(const std::string& message);

}  // namespace firstdiff
