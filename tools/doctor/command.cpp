// firstdiff doctor
#include "tools/doctor/doctor.h"

#include <algorithm>

#include "capture/run/backend_choice.h"
#include "formats/arrays/overwriting.h"
#include "tools/common/command.h"
#include "tools/common/report_output.h"
#include "tools/common/run_flags.h"
#include "tools/common/terminal.h"
#include "tools/doctor/doctor_report.h"
#include "tools/doctor/hardware_test.h"

namespace firstdiff {
namespace {

class DoctorCommand final : public Command {
 public:
  Options options() override {
    Options options{
        {"--device", "cuda:N", "Test this GPU; repeat it for several (default: all)",
         [this](const std::string& typed) { take_device(typed); }, Option::Kind::kRepeated},
        stack_option(supervision_),
        {"--minutes", "M", "Repeat the tests for this long on each GPU (0: the shortest run)",
         [this](const std::string& typed) { doctor_.minutes = parse_amount(typed, "--minutes"); }},
        {"--only", "NAME,...",
         "Run only these models, or groups: " + join(all_names<TestGroup>(), ", "),
         [this](const std::string& typed) { take_names(typed); }, Option::Kind::kRepeated},
        {"--probes", "PATH", "Also run this JSON model, or those in this folder",
         [this](const std::string& typed) { doctor_.probes.emplace_back(typed); },
         Option::Kind::kRepeated},
        {"--timeout", "SECONDS",
         "A step that takes longer has hung (default: 60, or 900 in a library; 0: never)",
         [this](const std::string& typed) {
           supervision_.timeout = parse_amount(typed, "--timeout");
         }}};
    output_.add_json_option(options);
    return options;
  }

  int run() override {
    output_.check(with_files_below(doctor_.probes, ".json"));
    const DoctorResult result =
        on_terminal(supervision_, [&] { return run_doctor(doctor_, supervision_); });
    output_.write(render_doctor_text(result), [&] { return render_doctor_json(result); });
    if (is_failure(result.verdict)) return kExitFailure;
    return result.verdict == Verdict::kIncomplete ? kExitIncomplete : 0;
  }

 private:
  void take_device(const std::string& typed) {
    if (typed == "cpu") fail("doctor tests GPUs, and --device is 'cpu'; give cuda:N, or nothing");
    if (typed != "auto") doctor_.gpus.push_back(gpu_ordinal(typed));
  }

  void take_names(const std::string& typed) {
    for (const std::string& name : parts_between(typed + ',', ',')) doctor_.only.push_back(name);
  }

  DoctorOptions doctor_;
  Supervision supervision_;
  ReportOutput output_;
};

}  // namespace

Tool doctor_tool() {
  return {.name = "doctor",
          .summary = "Test this machine's GPUs and libraries, without a bundle",
          .exit_codes = "0 every test passed; 1 one failed; 125 one could not run, or no GPU",
          .command = make_command<DoctorCommand>,
          .tasks = {task_entry<HardwareTestTask>()}};
}

}  // namespace firstdiff
