#include "tools/doctor/counters.h"

#include <algorithm>

#include "base/text.h"

namespace firstdiff {
namespace {

int64_t figure(const GpuFacts& facts, const char* name) {
  const auto found = facts.figures.find(name);
  return found == facts.figures.end() ? 0 : found->second;
}

std::string figures_text(const GpuFacts& facts) {
  std::vector<std::string> parts;
  if (facts.figures.contains("ecc_uncorrected")) {
    parts.push_back(
        count_text(figure(facts, "ecc_corrected") + figure(facts, "ecc_uncorrected"), "ECC error"));
  } else {
    parts.emplace_back("no ECC");
  }
  for (const auto& [name, noun] :
       {std::pair{"retired_pages", "retired page"}, std::pair{"remapped_rows", "remapped row"},
        std::pair{"nvlinks", "NVLink"}}) {
    if (facts.figures.contains(name)) parts.push_back(count_text(figure(facts, name), noun));
  }
  if (facts.figures.contains("pcie_generation"))
    parts.push_back(text("PCIe {}", figure(facts, "pcie_generation")));
  if (facts.figures.contains("pcie_width"))
    parts.push_back(count_text(figure(facts, "pcie_width"), "lane"));
  return join(parts, ", ");
}

}  // namespace

TestResult judge_counters(int64_t gpu, const GpuFacts& before, const GpuFacts& after) {
  TestResult result{.group = TestGroup::kCounters, .name = "NVML", .gpu = gpu};
  if (after.figures.empty()) {
    result.health = before.figures.empty() ? Health::kAbsent : Health::kNotRun;
    result.detail = after.no_figures;
    return result;
  }
  result.health = Health::kPassed;
  result.detail = figures_text(after);
  const auto remark = [&](Health health, std::string sentence) {
    result.health = std::max(result.health, health);
    result.diagnosis.push_back(std::move(sentence));
  };
  if (const int64_t errors = figure(after, "ecc_uncorrected"); errors > 0) {
    remark(Health::kFailed, text("ECC could not correct {} since the driver was loaded.",
                                 count_text(errors, "error")));
  }
  if (figure(after, "repair_failed") > 0)
    remark(Health::kFailed, "A faulty row of its memory could not be replaced.");
  if (figure(after, "repair_pending") > 0)
    remark(Health::kFailed, "Faulty memory stays in use until the machine is restarted.");
  if (const int64_t errors = figure(after, "ecc_corrected"); errors > 0) {
    remark(Health::kWarning,
           text("ECC has corrected {} since the driver was loaded, {} of them during these tests.",
                count_text(errors, "error"), errors - figure(before, "ecc_corrected")));
  }
  for (const auto& [name, noun] :
       {std::pair{"pcie_replays", "PCIe retry"}, std::pair{"nvlink_errors", "NVLink error"}}) {
    if (const int64_t rise = figure(after, name) - figure(before, name); rise > 0)
      remark(Health::kWarning, text("The {} count rose by {} during these tests.", noun, rise));
  }
  // The generation is not judged: an idle GPU lowers it to save power.
  const int64_t width = figure(after, "pcie_width");
  if (width > 0 && width < figure(after, "pcie_best_width")) {
    remark(Health::kWarning, text("PCIe uses {} of {} lanes: the slot may have no more, or the "
                                  "card may be badly seated.",
                                  width, figure(after, "pcie_best_width")));
  }
  return result;
}

}  // namespace firstdiff
