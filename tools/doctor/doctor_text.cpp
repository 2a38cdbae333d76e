#include <algorithm>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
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

std::string tests_text(const DoctorResult& result, std::optional<int64_t> gpu) {
  std::vector<std::vector<std::string>> rows;
  for (const TestResult& test : result.tests) {
    if (test.gpu != gpu) continue;
    rows.push_back(test_row(test));
    for (const std::string& sentence : test.diagnosis) rows.push_back({"", "", "", sentence});
  }
  return table_text(rows, "  ");
}

std::string listed(const char* heading, const std::vector<std::string>& sentences) {
  std::string lines = sentences.empty() ? "" : text("{}:\n", heading);
  for (const std::string& sentence : sentences) lines += "  " + sanitized(sentence) + "\n";
  return lines;
}

}  // namespace

std::string render_doctor_text(const DoctorResult& result) {
  std::string lines;
  if (!result.gpus.empty()) {
    StackDescription stack = result.libraries;
    stack.backend = "cuda";
    stack.device = count_text(std::ssize(result.gpus), "GPU");
    stack.driver = result.gpus.begin()->second.driver;
    lines = stack_text(stack) + "\n" + tests_text(result, std::nullopt) + "\n";
  }
  for (const auto& [gpu, facts] : result.gpus) {
    lines +=
        sanitized(text("cuda:{}  {}  compute capability {}", gpu, facts.name, facts.capability)) +
        "\n" + tests_text(result, gpu) + "\n";
  }
  const auto count = [&](Health health) {
    return std::ranges::count(result.tests, health, &TestResult::health);
  };
  return lines + listed("Finding", result.findings) + listed("What to try", result.advice) +
         text("Verdict: {} ({} passed, {} failed, {} not run, in {:.0f} s)\n",
              name_of(result.verdict), count(Health::kPassed) + count(Health::kWarning),
              count(Health::kFailed), count(Health::kNotRun), result.seconds);
}

}  // namespace firstdiff
