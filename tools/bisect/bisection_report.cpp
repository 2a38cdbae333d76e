#include "tools/bisect/bisection_report.h"

#include <algorithm>

#include "base/enum_names.h"
#include "compare/report/sanitized.h"
#include "compare/report/words.h"

namespace firstdiff {
namespace {

std::string fault_text(const StackResult& result) {
  if (result.layer.empty()) return result.note;
  if (!result.note.empty() && result.verdict != Verdict::kCrashed)
    return text("{}, from layer {} on", result.note, result.layer);
  return text("{} at layer {}{}{}",
              result.verdict == Verdict::kRounding ? "different bits" : name_of(result.verdict),
              result.layer, result.index ? ", element " + index_text(*result.index) : "",
              result.note.empty() ? "" : ": " + result.note);
}

std::string labelled_line(const char* label, const std::string& words) {
  return sanitized(text("{:<11} {}", label, words)) + "\n";
}

std::string transition_lines(const Bisection& bisection, const Transition& transition) {
  const bool is_regression = bisection.is_regression(transition);
  const auto described = [&](int64_t index) {
    const StackResult& stack = bisection.stacks[index];
    return text("{}  ({})", stack.name, versions_text(stack.versions));
  };
  std::string lines =
      labelled_line(is_regression ? "Last good:" : "Last bad:", described(transition.older)) +
      labelled_line(is_regression ? "First bad:" : "First good:", described(transition.newer)) +
      labelled_line("Fault:", fault_text(bisection.stacks[bisection.bad_of(transition)]));
  for (int64_t between = transition.older + 1; between < transition.newer; ++between)
    lines += text("  The change may have come with {}, which was skipped.\n",
                  sanitized(bisection.stacks[between].name));
  return lines;
}

std::string culprit_line(const Bisection& bisection) {
  const auto is_good = [](const Swap& swap) { return swap.result.status == StackStatus::kGood; };
  std::string finding = "not known: a swap could not run, or failed in another way";
  if (!bisection.culprits.empty()) {
    finding = join(bisection.culprits, ", and by itself also ");
  } else if (bisection.swaps.empty()) {
    finding = "not known: no library has another version";
  } else if (std::ranges::all_of(bisection.swaps, is_good)) {
    finding = "no library by itself; it takes several, or something else that differs";
  }
  return labelled_line("Culprit:", finding);
}

std::string no_answer_line(const Bisection& bisection) {
  const auto count = [&](StackStatus status) {
    return std::ranges::count(bisection.stacks, status, &StackResult::status);
  };
  const int64_t ran = count(StackStatus::kGood) + count(StackStatus::kBad);
  if (ran == 0)
    return count(StackStatus::kUntried) > 0 ? "Nothing was run.\n"
                                            : "No answer: no stack could run.\n";
  return text("No answer: every stack that ran is {}.{}\n",
              count(StackStatus::kBad) > 0 ? "bad" : "good",
              count(StackStatus::kUntried) > 0 ? " --all tries those between the ends too." : "");
}

void add_other_faults(const Bisection& bisection, std::vector<std::string>& notes) {
  if (bisection.transitions.empty()) return;
  const StackResult& named = bisection.stacks[bisection.bad_of(bisection.transitions.front())];
  for (const StackResult& stack : bisection.stacks) {
    if (stack.status == StackStatus::kBad && !stack.fails_like(named))
      notes.push_back(text("{} fails in another way than {}, so there may be two faults",
                           stack.name, named.name));
  }
}

}  // namespace

std::vector<std::string> bisection_notes(const Bisection& bisection) {
  std::vector<std::string> notes = sentences_of(bisection.notes);
  for (const std::string& name : bisection.unplaced)
    notes.push_back(name + " did not load, and so may belong anywhere in the order");
  add_other_faults(bisection, notes);
  std::map<std::string, std::vector<std::string>> remarks;
  const auto add = [&](const StackResult& stack) {
    if (!stack.mixture.empty()) remarks[stack.mixture].push_back(stack.name);
    for (const auto& [what, layer] : stack.substituted)
      remarks[text("substituted: {} ({})", what, layer)].push_back(stack.name);
  };
  for (const StackResult& stack : bisection.stacks) add(stack);
  for (const Swap& swap : bisection.swaps) add(swap.result);
  for (const auto& [remark, names] : remarks) notes.push_back(join(names, ", ") + ": " + remark);
  return notes;
}

std::string versions_text(const Versions& versions) {
  std::vector<std::string> parts;
  for (const char* component : kComponents) {
    if (versions.contains(component))
      parts.push_back(text("{} {}", component, versions.at(component)));
  }
  return join(parts, "  ");
}

std::string status_text(const StackResult& result) {
  switch (result.status) {
    case StackStatus::kUntried: return "";
    case StackStatus::kGood: return text("good ({})", name_of(result.verdict));
    case StackStatus::kBad: return text("BAD: {}", fault_text(result));
    default: return "skipped: " + result.note;
  }
}

std::string result_line(const StackResult& result) {
  return sanitized(text("{}: {}", result.name, status_text(result)));
}

std::string render_bisection_text(const Bisection& bisection) {
  std::vector<std::vector<std::string>> rows;
  for (const StackResult& stack : bisection.stacks)
    rows.push_back({stack.name, versions_text(stack.versions), status_text(stack)});
  std::string lines = table_text(rows, "  ") + "\n";
  for (const Transition& transition : bisection.transitions) {
    lines += transition_lines(bisection, transition);
    if (&transition == bisection.transitions.data()) {
      lines += culprit_line(bisection);
      for (const Swap& swap : bisection.swaps) lines += "  " + result_line(swap.result) + "\n";
    }
    lines += "\n";
  }
  if (bisection.transitions.empty()) lines += no_answer_line(bisection);
  for (const std::string& note : bisection_notes(bisection))
    lines += "Note: " + sanitized(note) + "\n";
  return lines + text("{}, and {} with one library swapped{}\n", count_text(bisection.runs, "run"),
                      bisection.swaps.size(),
                      bisection.resumed == 0 ? ""
                                             : text("; {} from before the interruption",
                                                    count_text(bisection.resumed, "result")));
}

}  // namespace firstdiff
