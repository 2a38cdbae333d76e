#include <algorithm>

#include "base/enum_names.h"
#include "compare/report/inert.h"
#include "compare/report/words.h"
#include "tools/doctor/doctor_report.h"

namespace firstdiff {
namespace {

std::vector<std::string> test_row(const TestResult& test) {
  constexpr std::array kWords{"n/a", "ok", "WARNING", "NOT RUN", "FAILED"};
  std::string detail = test.detail;
  if (test.rounds > 1 && test.health == Health::kFailed)
    detail += text("; in {} of {} rounds", test.failed_rounds, test.rounds);
  if (test.rounds > 1 && test.health == Health::kPassed) detail += text("; {} rounds", test.rounds);
  return {name_of(test.group),
          test.peer ? text("to cuda:{}, {}", *test.peer, test.name) : test.name,
          kWords.at(static_cast<size_t>(test.health)), detail};
}

std::string tests_text(const DoctorResult& outcome, std::optional<int64_t> gpu) {
  std::vector<std::vector<std::string>> rows;
  for (const TestResult& test : outcome.tests) {
    if (test.gpu != gpu) continue;
    rows.push_back(test_row(test));
    for (const std::string& sentence : test.diagnosis) rows.push_back({"", "", "", sentence});
  }
  return table_text(rows, "  ");
}

std::string listed(const char* heading, const std::vector<std::string>& sentences) {
  std::string lines = sentences.empty() ? "" : text("{}:\n", heading);
  for (const std::string& sentence : sentences) lines += "  " + inert(sentence) + "\n";
  return lines;
}

}  // namespace

std::string render_doctor_text(const DoctorResult& outcome) {
  std::string lines;
  if (!outcome.gpus.empty()) {
    StackDescription stack = outcome.libraries;
    stack.backend = "cuda";
    stack.device = count_text(std::ssize(outcome.gpus), "GPU");
    stack.driver = outcome.gpus.begin()->second.driver;
    lines = stack_text(stack) + "\n" + tests_text(outcome, std::nullopt) + "\n";
  }
  for (const auto& [gpu, facts] : outcome.gpus) {
    lines += inert(text("cuda:{}  {}  compute capability {}", gpu, facts.name, facts.capability)) +
             "\n" + tests_text(outcome, gpu) + "\n";
  }
  const auto count = [&](Health health) {
    return std::ranges::count(outcome.tests, health, &TestResult::health);
  };
  return lines + listed("Finding", outcome.findings) + listed("What to try", outcome.advice) +
         text("Verdict: {} ({} passed, {} failed, {} not run, in {:.0f} s)\n",
              name_of(outcome.verdict), count(Health::kPassed) + count(Health::kWarning),
              count(Health::kFailed), count(Health::kNotRun), outcome.seconds);
}

}  // namespace firstdiff
