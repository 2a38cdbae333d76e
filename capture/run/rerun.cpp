#include "capture/run/rerun.h"

#include <algorithm>

#include "capture/run/arrangement.h"
#include "kernels/core/views.h"
#include "kernels/referee/judging/referee.h"
#include "kernels/run/packed.h"

namespace firstdiff {
namespace {

/// Whether two runs fail in the same way, though their last bits differ.
bool fail_alike(const Finding& a, const Finding& b) {
  if (a.verdict != Verdict::kWrong || b.verdict != Verdict::kWrong || !a.worst || !b.worst) {
    return a.verdict == b.verdict;
  }
  // Elements near their bounds fail in only some runs, so compare the worst error and the count.
  const double error_a = magnitude(a.worst->value - a.worst->reference);
  const double error_b = magnitude(b.worst->value - b.worst->reference);
  const bool same_worst = is_finite(error_a) ? magnitude(error_a - error_b) <= 2 * a.worst->allowed
                                             : !is_finite(error_b);
  const bool same_place = a.worst->place == b.worst->place ||
                          a.first_failures.front().place == b.first_failures.front().place;
  return same_worst && same_place && std::abs(a.failing - b.failing) <= a.failing / 20;
}

}  // namespace

Rerun::Rerun(Backend& backend, const Call& call, const Call& preserved,
             std::function<void(Phase)> enter)
    : backend_(backend), call_(call), preserved_(preserved), enter_(std::move(enter)) {
  Memory& memory = backend.device().memory();
  for (const View& output : call.outputs) {
    memory.copy(saved_.emplace_back(memory.allocate(reach_of(output))).get(), output.data,
                reach_of(output));
  }
}

std::vector<std::vector<uint64_t>> Rerun::run(const Tuning& tuning, const Permissions& permissions,
                                              uint8_t marker) {
  Device& device = backend_.device();
  for (const View& output : call_.outputs) fill_elements(device, output, marker);
  for (size_t i = 0; i < call_.inputs.size(); ++i) {
    const View& input = call_.inputs[i];
    if (input.data != preserved_.inputs[i].data) {
      device.memory().copy(input.data, preserved_.inputs[i].data, reach_of(input));
    }
  }
  Layer layer = *call_.layer;
  layer.permissions = permissions;
  enter_(Phase::kRunning);
  launch_ = run_arranged(backend_, {&layer, call_.inputs, call_.outputs}, tuning);
  enter_(Phase::kJudging);
  std::vector<std::vector<uint64_t>> digests;
  for (size_t i = 0; i < call_.outputs.size(); ++i) {
    if (call_.layer->outputs[i].role == Role::kUndefined) continue;
    digests.push_back(Packed(device, call_.outputs[i]).digests());
  }
  return digests;
}

Finding judge_run(Backend& backend, const Call& call, Method method) {
  const std::optional<Finding> own =
      call.layer->op == kOpaque ? backend.judge_opaque(call) : std::nullopt;
  return own ? *own : judge(backend.device(), call, method);
}

Finding Rerun::judge() { return judge_run(backend_, preserved_, launch_.method); }

void Rerun::restore() {
  for (size_t i = 0; i < saved_.size(); ++i) {
    const View& output = call_.outputs[i];
    backend_.device().memory().copy(output.data, saved_[i].get(), reach_of(output));
  }
}

Finding with_repeats(Rerun& rerun, const Tuning& tuning, int64_t runs,
                     const std::vector<std::vector<uint64_t>>& first_digests, Finding first) {
  int64_t differing = 0;
  int64_t failures = is_failure(first.verdict) ? 1 : 0;
  bool unstable = false;
  Finding shown = first;
  for (int64_t run = 1; run < runs; ++run) {
    const bool same = rerun.run(tuning, rerun.call().layer->permissions) == first_digests;
    const Finding finding = same ? first : rerun.judge();
    differing += same ? 0 : 1;
    failures += is_failure(finding.verdict) ? 1 : 0;
    // Damage around the outputs is looked for only in the first run.
    if (first.failing > 0 || finding.failing > 0) unstable |= !same && !fail_alike(first, finding);
    if (shown.failing == 0 && finding.failing > 0) shown = finding;
  }
  rerun.restore();
  if (unstable) {
    shown.verdict = Verdict::kUnstable;
    shown.diagnosis.push_back(failures == runs
                                  ? text("All {} runs were wrong, in different ways.", runs)
                                  : text("{} of {} runs went wrong.", failures, runs));
    return shown;
  }
  if (is_failure(first.verdict)) {
    first.diagnosis.push_back(text("All {} runs fail in the same way.", runs));
  } else if (differing > 0) {
    first.note += text("{}{} of {} differ from the first run{}", first.note.empty() ? "" : "; ",
                       differing, count_text(runs - 1, "repeat"),
                       first.verdict == Verdict::kRounding ? ", by rounding alone" : "");
  }
  return first;
}

}  // namespace firstdiff
