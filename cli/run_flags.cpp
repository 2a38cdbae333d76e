#include "cli/run_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "kernels/cuda/cuda_backend.h"

namespace firstdiff::cli {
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
  if (std::count(names.begin(), names.end(), typed) == 0) {
    fail("unknown --conv-algorithm '{}'; expected one of: {}", typed, join(names, ", "));
  }
  return typed;
}

}  // namespace

uint64_t parse_whole_number(const std::string& typed, const std::string& option) {
  return parse_at_least<uint64_t>(0, typed, option);
}

void add_place_options(Options& options, Job& job, Supervision& supervision) {
  options.push_back(text_option("--device", "auto|cpu|cuda:N",
                                "Where to run (auto: a GPU if there is one)", job.device));
  options.push_back(
      {"--stack", "DIR",
       "Load cuDNN and cuBLAS from this toolkit, conda or pip environment, or library "
       "folder. Repeat to overlay; the later wins",
       [&](const std::string& folder) { supervision.stacks.emplace_back(folder); },
       Option::Kind::kRepeated});
}

void add_run_options(Options& options, Job& job, Supervision& supervision) {
  RunOptions& run = job.replay.run;
  const Options added{
      enum_option<Precision>(
          "--precision",
          "Convert all floats to this precision (default: as the model or bundle has them)",
          job.replay.precision),
      {"--repeat", "N", "Run each layer N times, to find unstable ones",
       [&](const std::string& typed) {
         run.repeat = parse_at_least<int64_t>(1, typed, "--repeat");
       }},
      flag_option("--no-sync", "Also run the layers back to back, for races that a wait would hide",
                  run.no_sync),
      {"--conv-algorithm", "NAME", "Force cuDNN's algorithm: " + join(conv_algorithm_names(), ", "),
       [&](const std::string& typed) { run.tuning.conv_algorithm = parse_algorithm(typed); }},
      {"--workspace", "BYTES", "Limit the scratch memory of cuDNN and cuBLAS",
       [&](const std::string& typed) {
         run.tuning.workspace_bytes = parse_at_least<int64_t>(0, typed, "--workspace");
       }},
      enum_option<Arrangement>("--layout",
                               "Run each layer on aligned copies of its operands in this layout",
                               run.tuning.arrangement),
      {"--timeout", "SECONDS",
       text("A layer that runs longer has hung (default: {} on a GPU; 0: never)", kGpuPatience),
       [&](const std::string& typed) {
         supervision.timeout = parse_at_least<double>(0, typed, "--timeout");
       }}};
  options.insert(options.end(), added.begin(), added.end());
}

void add_tolerance_options(Options& options, std::optional<Tolerance>& tolerance) {
  const auto add = [&](const char* name, const char* help, double Tolerance::*part) {
    options.push_back({name, "X", help, [&tolerance, name, part](const std::string& typed) {
                         Tolerance given = tolerance.value_or(Tolerance{});
                         given.*part = parse_at_least<double>(0, typed, name);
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
  return run.tuning != Tuning{} ? "--conv-algorithm, --workspace or --layout" : nullptr;
}

}  // namespace firstdiff::cli
