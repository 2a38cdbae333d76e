#include "tools/common/run_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "capture/run/backend_choice.h"
#include "formats/arrays/overwriting.h"
#include "kernels/cuda/backend/cuda_backend.h"

namespace firstdiff {
namespace {

template <class Number>
Number parse_at_least(Number least, const std::string& typed, const std::string& option) {
  Number number{};
  const char* end = typed.data() + typed.size();
  const auto result = std::from_chars(typed.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end || !(number >= least)) {
    fail("{} is '{}'; expected a {}number of at least {}", option, typed,
         std::is_integral_v<Number> ? "whole " : "", least);
  }
  return number;
}

std::string parse_algorithm(const std::string& typed) {
  const std::vector<std::string> names = conv_algorithm_names();
  if (std::ranges::count(names, typed) == 0) {
    fail("unknown --conv-algorithm '{}'; expected one of: {}", typed, join(names, ", "));
  }
  return typed;
}

/// As import_named() in python/firstdiff/calls/imported.py tells a file from a module's name.
bool is_python_file(const std::string& typed) { return typed.ends_with(".py"); }

}  // namespace

uint64_t parse_whole_number(const std::string& typed, const std::string& option) {
  return parse_at_least<uint64_t>(0, typed, option);
}

double parse_amount(const std::string& typed, const std::string& option) {
  return parse_at_least<double>(0, typed, option);
}

Option stack_option(Supervision& supervision) {
  return {"--stack", "DIR",
          "Load cuDNN and cuBLAS from this toolkit, conda or pip environment, or library "
          "folder. Repeat to overlay; the later wins",
          [&](const std::string& folder) { supervision.stacks.emplace_back(folder); },
          Option::Kind::kRepeated};
}

void add_place_options(Options& options, std::string& device, Supervision& supervision) {
  options.push_back({"--device", "auto|cpu|cuda:N", "Where to run (auto: a GPU if there is one)",
                     [&device](const std::string& typed) {
                       if (typed.empty()) fail("--device is empty");
                       gpu_ordinal(typed);  // Throws if it is misspelt.
                       device = typed;
                     }});
  options.push_back(stack_option(supervision));
}

void add_run_options(Options& options, std::optional<Precision>& precision, RunOptions& run,
                     Supervision& supervision) {
  const Options added{
      enum_option<Precision>(
          "--precision",
          "Convert all floats to this precision (default: as the model or bundle has them)",
          precision),
      {"--repeat", "N", "Run each layer N times, to find unstable ones",
       [&](const std::string& typed) {
         run.repeat = parse_at_least<int64_t>(1, typed, "--repeat");
       }},
      flag_option("--no-sync", "Also run the layers back to back, for races that a wait would hide",
                  run.no_sync),
      enum_option<CudnnChoice>("--cudnn-api",
                               "For convolutions and attention (auto: the graph API, as in "
                               "PyTorch, where it has an engine)",
                               run.tuning.cudnn_api),
      {"--conv-algorithm", "NAME",
       "Force an algorithm of cuDNN's legacy API: " + join(conv_algorithm_names(), ", "),
       [&](const std::string& typed) { run.tuning.conv_algorithm = parse_algorithm(typed); }},
      {"--workspace", "BYTES", "Limit the scratch memory of cuDNN and cuBLAS",
       [&](const std::string& typed) {
         run.tuning.workspace_bytes = parse_at_least<int64_t>(0, typed, "--workspace");
       }},
      enum_option<Arrangement>("--layout",
                               "Run each layer on aligned copies of its operands in this layout",
                               run.tuning.arrangement),
      {"--staged-copies", "", "Send copies between GPUs through the host",
       [&](const std::string&) { run.tuning.copies = CopyRoute::kStaged; }, Option::Kind::kFlag},
      {"--timeout", "SECONDS",
       text("A layer that runs longer has hung (default: {} on a GPU; 0: never)", kGpuTimeout),
       [&](const std::string& typed) { supervision.timeout = parse_amount(typed, "--timeout"); }}};
  options.insert(options.end(), added.begin(), added.end());
}

void add_weights_option(Options& options, BundleFiles& bundle) {
  options.push_back(
      {"--weights", "FILE",
       "Weights that a zip leaves out, found by hash: safetensors, npz, npy, ONNX or a "
       "bundle. May be repeated",
       [&](const std::string& file) { bundle.weights.emplace_back(file); },
       Option::Kind::kRepeated});
}

Option python_option(pytorch::PythonChoice& python) {
  return {"--python", "EXE",
          "Replay a PyTorch bundle in this Python, or this environment (default: "
          "$FIRSTDIFF_PYTHON, or else the one on the path)",
          [&python](const std::string& typed) {
            if (typed.empty()) fail("--python is empty");
            std::error_code ignored;
            const bool is_folder = typed.find('/') != std::string::npos &&
                                   std::filesystem::is_directory(typed, ignored);
            python.python =
                is_folder ? (std::filesystem::path(typed) / "bin/python").string() : typed;
          }};
}

Option import_option(pytorch::PythonChoice& python) {
  return {"--import", "MODULE",
          "Import this module or .py file first, and trust its custom operators, kernels and "
          "references. May be repeated",
          [&python](const std::string& typed) {
            if (typed.empty()) fail("--import is empty");
            std::error_code ignored;
            if (is_python_file(typed) && !std::filesystem::is_regular_file(typed, ignored))
              fail("--import names {}, and there is no such file", typed);
            python.imports.push_back(typed);
          },
          Option::Kind::kRepeated};
}

std::vector<std::filesystem::path> imported_files(const pytorch::PythonChoice& python) {
  std::vector<std::filesystem::path> files;
  std::ranges::copy_if(python.imports, std::back_inserter(files), is_python_file);
  return files;
}

void add_replay_options(Options& options, ReplayTask& replay, Supervision& supervision) {
  const Options added{
      flag_option("--chained",
                  "Let differences flow on, instead of continuing from the captured outputs",
                  replay.options.chained),
      python_option(replay.python), import_option(replay.python),
      flag_option("--native",
                  "Replay a PyTorch bundle without PyTorch, to tell the library's fault from the "
                  "framework's",
                  replay.python.native),
      enum_option<Settings>("--settings",
                            "defaults: the precision that the libraries allow themselves",
                            replay.options.settings)};
  options.insert(options.end(), added.begin(), added.end());
  add_weights_option(options, replay.bundle);
  add_place_options(options, replay.device, supervision);
  add_run_options(options, replay.options.precision, replay.options.run, supervision);
}

void check_replay_options(const ReplayTask& replay, const Supervision& supervision,
                          const char* idle) {
  if (replay.python.native && !replay.python.python.empty())
    fail("give --python or --native, not both");
  if (replay.python.native && !replay.python.imports.empty())
    fail("give --import or --native, not both");
  // Ignoring these would pass off a result as that of a run that was never made.
  const char* run_option = first_run_option(replay.options.run);
  const std::array<std::pair<const char*, bool>, 7> used{{
      {"--python", !replay.python.python.empty()},
      {"--import", !replay.python.imports.empty()},
      {"--native", replay.python.native},
      {"--stack", !supervision.stacks.empty()},
      {"--precision", replay.options.precision.has_value()},
      {"--settings", replay.options.settings != Settings::kRecorded},
      {run_option, run_option != nullptr},
  }};
  for (const auto& [option, given] : used) {
    if (given && idle != nullptr) fail("{} is for a replay, and nothing is run {}", option, idle);
  }
}

std::vector<std::filesystem::path> files_of(const ReplayTask& replay,
                                            const std::vector<std::string>& stacks) {
  std::vector<std::filesystem::path> files = replay.bundle.weights;
  files.push_back(replay.bundle.path);
  files = with_files_below(std::move(files), ".npy");
  if (replay.python.python.find('/') != std::string::npos) files.emplace_back(replay.python.python);
  std::ranges::copy(imported_files(replay.python), std::back_inserter(files));
  files.insert(files.end(), stacks.begin(), stacks.end());
  return files;
}

void add_tolerance_options(Options& options, std::optional<Tolerance>& tolerance) {
  const auto add = [&](const char* name, const char* help, double Tolerance::*part) {
    options.push_back({name, "X", help, [&tolerance, name, part](const std::string& typed) {
                         Tolerance given = tolerance.value_or(Tolerance{});
                         given.*part = parse_amount(typed, name);
                         if (std::isinf(given.*part)) fail("{} must be finite", name);
                         tolerance = given;
                       }});
  };
  add("--rtol", "In place of the derived bounds, allow atol + rtol * |float64 result|",
      &Tolerance::relative);
  add("--atol", "See --rtol. Where only one of the two is given, the other is 0",
      &Tolerance::absolute);
}

const char* first_run_option(const RunOptions& run) {
  if (run.repeat > 1) return "--repeat";
  if (run.no_sync) return "--no-sync";
  if (run.tuning.copies != CopyRoute::kDirect) return "--staged-copies";
  return run.tuning != Tuning{} ? "--conv-algorithm, --workspace or --layout" : nullptr;
}

}  // namespace firstdiff
