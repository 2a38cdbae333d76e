// firstdiff check
#include "tools/common/command.h"
#include "compare/replay/check.h"
#include "compare/replay/detail_collector.h"
#include "compare/report/render.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/inspect/layer_choice.h"

namespace firstdiff {
namespace {

struct CheckTask {
  static constexpr const char* kName = "check";
  using Result = Report;

  BundleFiles bundle;
  std::string device = "auto";
  std::optional<Tolerance> tolerance;
  bool details = false;              ///< Collect what only the HTML report shows.
  std::optional<int64_t> explained;  ///< The layer of --explain.
  pytorch::PythonChoice python;      ///< It is started only for the references of --import.

  [[nodiscard]] Stage first_stage() const { return bundle.opening(); }

  Report run(Worker& worker) const {
    const Bundle opened = open_for_task(worker, bundle, Weights::kNeeded);
    announce_layers(worker, opened.recording().graph);
    Notes unreported;
    Backend& backend = python.imports.empty() ? load_backend(worker, device, unreported)
                                              : load_backend(worker, device, unreported, python,
                                                             opened.recording().graph);
    DetailCollector collector;
    Report report =
        check(opened, tolerance, backend, worker, details ? &collector : nullptr, explained);
    collector.attach(report);
    return report;
  }
};

class CheckCommand final : public Command {
 public:
  Options options() override {
    Options options{text_option("BUNDLE", "", "The bundle to judge", task_.bundle.path,
                                Option::Kind::kRequired)};
    options.push_back(text_option("--explain", "LAYER",
                                  "Also show what each explanation of this layer's errors found",
                                  explained_));
    options.push_back(import_option(task_.python));
    options.push_back(python_option(task_.python));
    add_place_options(options, task_.device, supervision_);
    add_weights_option(options, task_.bundle);
    add_tolerance_options(options, task_.tolerance);
    output_.add_options(options, true);
    return options;
  }

  int run() override {
    if (task_.python.imports.empty() && !task_.python.python.empty())
      fail("check runs no layer, so it needs --python only for the references of --import");
    output_.check(files_of({.bundle = task_.bundle, .python = task_.python}));
    task_.details = output_.wants_details();
    if (!explained_.empty())
      task_.explained = find_layer(task_.bundle.path, explained_, supervision_, "--explain");
    const Report report = on_terminal(supervision_, [&] { return supervise(task_, supervision_); });
    return output_.write(report, render_explanation_text(report));
  }

 private:
  CheckTask task_;
  Supervision supervision_;
  ReportOutput output_;
  std::string explained_;
};

}  // namespace

Tool check_tool() {
  return {.name = "check",
          .summary = "Judge one bundle against the float64 referee, without running its layers",
          .command = make_command<CheckCommand>,
          .tasks = {task_entry<CheckTask>()}};
}

}  // namespace firstdiff
