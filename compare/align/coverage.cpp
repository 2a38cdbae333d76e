#include "compare/align/coverage.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace firstdiff::align {

void vouch_for_rows(const Runs& runs, const Pairing& pairing, const Links& links,
                    std::span<const Both<TensorId>> compared, Trace& trace) {
  trace.vouched_for.resize(pairing.rows().size());
  for (const size_t side : kSides) {
    const Run& run = runs[side];
    std::vector<bool> vouched(run.graph().tensors.size());
    const auto vouch_for = [&](TensorId view) {
      if (view == kNoTensor) return;
      for (const TensorId write : run.writes_in(view)) vouched[write] = true;
    };
    for (const Both<TensorId>& views : compared) vouch_for(views[side]);
    for (int64_t layer = run.size(); layer-- > 0;) {
      const bool agreed = std::ranges::any_of(run.layer(layer).outputs, [&](const Output& output) {
        const Standing standing = links.of(side, output.tensor).standing;
        return vouched[output.tensor] || standing == Standing::kSame ||
               standing == Standing::kTested;
      });
      if (!agreed) continue;
      trace.vouched_for[pairing.row_of(side, layer)] = true;
      std::ranges::for_each(run.operands(layer), vouch_for);
    }
  }
}

void list_lone_steps(const Runs& runs, const Pairing& pairing, Trace& trace) {
  Both<std::set<std::optional<int64_t>>> steps;
  for (const size_t side : kSides) {
    for (int64_t layer = 0; layer < runs[side].size(); ++layer)
      steps[side].insert(pairing.shared_step(runs[side].step(layer)));
  }
  for (const size_t side : kSides) {
    for (int64_t layer = 0; layer < runs[side].size(); ++layer) {
      const std::optional<int64_t> step = pairing.shared_step(runs[side].step(layer));
      if (!step || steps[1 - side].contains(step)) continue;
      trace.uncompared[pairing.row_of(side, layer)] =
          text("only the {} has this step", side_name(side));
    }
  }
}

}  // namespace firstdiff::align
