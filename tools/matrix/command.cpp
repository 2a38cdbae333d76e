// firstdiff matrix
#include <algorithm>

#include "base/variables.h"
#include "compare/report/render.h"
#include "tools/bisect/shareable_result.h"
#include "tools/common/command.h"
#include "tools/common/option_words.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/matrix/matrix_report.h"
#include "tools/matrix/merge.h"
#include "tools/matrix/outcome.h"
#include "tools/matrix/slurm_run.h"

namespace firstdiff {
namespace {

/// Detects `--merge --json *.json`, where the first result would be taken as the output file.
bool holds_a_replay(const std::filesystem::path& file, FailOn fail_on) {
  if (std::error_code ignored; !is_regular_file(file, ignored)) return false;
  return std::ranges::any_of(merge_files({file}, fail_on).cells, [&](const Cell& cell) {
    return cell.ran() && cell.file == file.string();
  });
}

std::vector<std::string> shareable_assignments(const std::vector<std::string>& assignments) {
  std::map<std::string, std::string> variables;
  for (const std::string& assignment : assignments) {
    const size_t sign = assignment.find('=');
    variables[assignment.substr(0, sign)] = assignment.substr(sign + 1);
  }
  std::vector<std::string> shared;
  for (const auto& [name, value] : shareable_variables(std::move(variables)))
    shared.push_back(text("{}={}", name, value));
  return shared;
}

/// Makes the result fit for a public issue. Nodes keep their names, since they are the answer.
Matrix shareable_matrix(Matrix matrix) {
  ResultHider hider(anonymous_but_for_hosts);
  for (Cell& cell : matrix.cells) {
    hider.hide_name(cell.file);
    hider.hide_name(cell.result.name);
    hider.hide_findings(cell.result);
  }
  hider.hide_notes(matrix.notes);
  return matrix;
}

class MatrixCommand final : public Command {
 public:
  Options options() override {
    Options options{
        text_option("BUNDLE", "", "From a good machine or a bad one; with --merge, a result",
                    task_.bundle.path, Option::Kind::kRequired),
        {"STACK", "",
         "As for bisect (default: the environment as it is); with --merge, more results",
         [this](const std::string& typed) { options_.stacks.push_back(typed); },
         Option::Kind::kRepeated},
        flag_option("--merge",
                    "Run nothing: the arguments are JSON reports of matrix or compare, or folders "
                    "of them",
                    merge_),
        flag_option("--slurm", "Run one task on each node through Slurm, and merge the results",
                    on_slurm_),
        enum_option<FailOn>("--fail-on",
                            "The least finding that makes a replay bad (default: precision)",
                            options_.fail_on)};
    add_recorded(options, slurm_options(), slurm_words_);
    add_recorded(options, replay_options(), replay_words_);
    output_.add_json_option(options);
    output_.add_markdown_option(options);
    return options;
  }

  int run() override {
    if (merge_ && on_slurm_) fail("give --slurm or --merge, not both");
    if (!on_slurm_ && !slurm_words_.empty()) fail("{} needs --slurm", slurm_words_[0]);
    if (merge_ && !replay_words_.empty())
      fail("{} is for a replay, and nothing is run with --merge", replay_words_[0]);
    const Matrix matrix = merge_ ? merge() : replay();
    output_.write(
        render_matrix_text(matrix), [&] { return render_matrix_json(matrix); },
        [&] { return markdown_block(render_matrix_text(shareable_matrix(matrix))); });
    return exit_code(matrix);
  }

 private:
  /// Adds the options, and makes each append itself to `words` when it is given.
  static void add_recorded(Options& options, const Options& added,
                           std::vector<std::string>& words) {
    for (const Option& option : added) {
      options.emplace_back(option).take = [option, &words](const std::string& typed) {
        option.take(typed);
        words.push_back(option.names);
        if (option.kind != Option::Kind::kFlag) words.push_back(typed);
      };
    }
  }

  Options replay_options() {
    Options options;
    add_replay_options(options, task_, supervision_);
    add_tolerance_options(options, task_.options.tolerance);
    *std::ranges::find(options, "--device", &Option::names) = {
        "--device", "auto|cpu|cuda:N", "Where to run; may be repeated (auto: every GPU)",
        [this](const std::string& typed) { options_.devices.push_back(typed); },
        Option::Kind::kRepeated};
    return options;
  }

  Options slurm_options() {
    return {
        text_option("--nodes", "LIST",
                    "With --slurm: such as gpu[01-16] (default: those of this job, or else of the "
                    "partition)",
                    slurm_.nodes),
        text_option("--partition", "NAME", "With --slurm (default: Slurm's)", slurm_.partition),
        {"--node-timeout", "SECONDS",
         text("With --slurm: how long a node may take, with its wait in the queue (default: {})",
              slurm_.timeout),
         [this](const std::string& typed) {
           constexpr uint64_t kYear = 365 * 24 * 3600;
           const uint64_t seconds = parse_whole_number(typed, "--node-timeout");
           if (seconds == 0 || seconds > kYear)
             fail("--node-timeout is {}; expected 1 to {} seconds", seconds, kYear);
           slurm_.timeout = static_cast<int64_t>(seconds);
         }},
        {"--srun", "OPTION",
         "With --slurm: one more for srun, as in --srun=--account=ml; may be repeated",
         [this](const std::string& typed) {
           if (!typed.starts_with('-'))
             fail("--srun is '{}'; expected one option of srun, as in --srun=--account=ml", typed);
           slurm_.srun.push_back(typed);
         },
         Option::Kind::kRepeated}};
  }

  [[nodiscard]] Matrix merge() const {
    std::vector<std::filesystem::path> paths{task_.bundle.path};
    paths.insert(paths.end(), options_.stacks.begin(), options_.stacks.end());
    const std::vector<std::filesystem::path> files = result_files(paths);
    output_.check(files);
    for (const std::filesystem::path& target : output_.files()) {
      if (holds_a_replay(target, options_.fail_on))
        fail(
            "{} is the result of a replay, which the merge would replace and leave out; choose "
            "another output",
            target.string());
    }
    Matrix matrix = merge_files(files, options_.fail_on);
    // Results from earlier releases may hold variables that should not be shared.
    for (Cell& cell : matrix.cells) cell.variables = shareable_assignments(cell.variables);
    return matrix;
  }

  Matrix replay() {
    check_replay_options(task_, supervision_, nullptr);
    output_.check(files_of(task_, options_.stacks));
    options_.tuning = verdict_changing_words(task_, supervision_);
    const Terminal terminal(supervision_);
    if (!on_slurm_) return supervise_matrix(task_, supervision_, options_);
    slurm_.task = replay_words_;
    slurm_.task.insert(slurm_.task.end(),
                       {"--fail-on", name_of(options_.fail_on), "--", task_.bundle.path.string()});
    slurm_.task.insert(slurm_.task.end(), options_.stacks.begin(), options_.stacks.end());
    return supervise_slurm_matrix(task_, supervision_, options_, slurm_);
  }

  ReplayTask task_;
  Supervision supervision_;
  MatrixOptions options_;
  SlurmOptions slurm_;
  bool merge_ = false;
  bool on_slurm_ = false;
  std::vector<std::string> replay_words_;
  std::vector<std::string> slurm_words_;
  ReportOutput output_;
};

}  // namespace

Tool matrix_tool() {
  return {
      .name = "matrix",
      .summary =
          "Replay a bundle on several devices, stacks or nodes, and say whether a fault follows "
          "the card or the stack",
      .exit_codes = "0 every replay is good; 1 one is bad; 125 one was skipped",
      .command = make_command<MatrixCommand>};
}

}  // namespace firstdiff
