#include "compare/replay/program_comparison.h"

#include <algorithm>
#include <set>

#include "compare/align/held_values.h"
#include "compare/align/trace.h"
#include "compare/replay/layer_comparison.h"

namespace firstdiff {
namespace {

using align::Both;
using align::kCapture;
using align::kNoLayer;
using align::kReplay;
using align::kSides;
using align::Row;

constexpr Side as_side(size_t side) { return side == kCapture ? Side::kCapture : Side::kReplay; }

std::optional<TensorDifference> stored_difference(const align::Runs& runs,
                                                  const Both<TensorId>& views) {
  if (align::have_same_bits(runs, views)) return TensorDifference{};
  const auto values = align::comparable_values(runs, views);
  return values ? std::optional(difference_between(values->front(), values->back())) : std::nullopt;
}

class ProgramReport {
 public:
  ProgramReport(Report& report, std::vector<LayerReport> replayed, const ProgramSides& sides)
      : report_(report), sides_(sides), outlines_{std::move(report.layers), std::move(replayed)} {}

  void fill() {
    const std::vector<Row>& rows = sides_.pairing.rows();
    const auto has_fault = [&](int64_t row) {
      return std::ranges::any_of(kSides, [&](size_t side) {
        return rows[row][side] != kNoLayer &&
               is_failure(outlines_[side][rows[row][side]].capture.finding.verdict);
      });
    };
    trace_ = align::trace(sides_.runs, sides_.pairing,
                          {has_fault, [&](int64_t row) { show_progress(rows[row]); }});
    report_.layers.clear();
    report_.layers.reserve(rows.size() + trace_.mismatched.size());
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      show_progress(rows[row]);
      if (trace_.mismatched.contains(row)) {
        add_row(row, {rows[row][kCapture], kNoLayer});
        add_row(row, {kNoLayer, rows[row][kReplay]});
      } else {
        add_row(row, rows[row]);
      }
    }
    renumber_users();
    add_outputs();
    report_.is_aligned = true;
    report_.changed_sources = std::move(trace_.sources);
    report_.differs_in_padding = trace_.differs_in_padding;
    report_.decision = trace_.decision;
    if (report_.decision) {
      const Row& layers = rows[report_.decision->layer];
      const size_t side = align::leading_side(layers);
      report_.decision->layer = places_[side][layers[side]];
    }
    std::ranges::copy(trace_.notes, std::back_inserter(report_.notes));
  }

 private:
  void show_progress(const Row& layers) {
    if (layers[kCapture] != kNoLayer) sides_.progress.enter(layers[kCapture], Phase::kJudging);
  }

  LayerReport joined_outlines(const Row& layers) {
    for (const size_t side : kSides) {
      if (layers[side] == kNoLayer) continue;
      places_[side].push_back(std::ssize(report_.layers));
      users_[side].push_back(std::exchange(outlines_[side][layers[side]].users, {}));
    }
    const size_t lead = align::leading_side(layers);
    LayerRecord replayed;
    if (layers[kReplay] != kNoLayer)
      std::swap(replayed, outlines_[kReplay][layers[kReplay]].capture);
    LayerReport row = std::move(outlines_[lead][layers[lead]]);
    row.replay = std::move(replayed);
    if (!align::is_paired(layers)) row.only_in = as_side(lead);
    return row;
  }

  void add_row(int64_t traced, const Row& layers) {
    LayerReport row = joined_outlines(layers);
    std::vector<OutputPair> pairs;
    if (row.only_in) {
      decide_unpaired(row, trace_.vouched_for[traced], report_.judge);
    } else {
      pairs = sides_.stored.output_pairs(layers);
      compare_sides(row, pairs, report_.judge);
    }
    if (trace_.explanation && trace_.explanation->row == traced)
      decide_programs_differ(row, trace_.explanation->difference, trace_.explanation->element);
    if (const auto reason = trace_.uncompared.find(traced); reason != trace_.uncompared.end())
      decide_uncompared(row, reason->second);
    sides_.stored.take_details(std::ssize(report_.layers), row, layers, pairs, report_.notes);
    if (row.bit_difference && !row.difference) {
      const auto output = [&](size_t side) {
        return sides_.runs[side].layer(layers[side]).outputs[row.bit_difference->output].tensor;
      };
      row.difference = stored_difference(sides_.runs, {output(kCapture), output(kReplay)});
    }
    report_.layers.push_back(std::move(row));
  }

  void renumber_users() {
    for (const size_t side : kSides) {
      for (size_t layer = 0; layer < users_[side].size(); ++layer) {
        std::vector<int64_t>& users = report_.layers[places_[side][layer]].users;
        for (const int64_t user : users_[side][layer]) {
          if (std::ranges::count(users, places_[side][user]) == 0)
            users.push_back(places_[side][user]);
        }
      }
    }
  }

  void add_outputs() {
    const auto is_taken = [](const align::ResultPair& pair) {
      return pair.any().kind != ResultKind::kKept;
    };
    const bool has_taken = std::ranges::any_of(trace_.results, is_taken);
    std::set<Both<TensorId>> listed;
    for (const align::ResultPair& pair : trace_.results) {
      Both<TensorId> views{};
      for (const size_t side : kSides)
        views[side] = pair.results[side] ? pair.results[side]->tensor : kNoTensor;
      if (is_taken(pair) == has_taken && listed.insert(views).second) add_output(pair);
    }
  }

  void add_output(const align::ResultPair& pair) {
    const size_t lead = pair.results[kCapture] ? kCapture : kReplay;
    const align::Run& run = sides_.runs[lead];
    const TensorId write = run.last_write(pair.any().tensor);
    if (write == kNoTensor) return;
    OutputReport output{{run.tensor(write).name, run.tensor(pair.any().tensor).type}};
    if (align::list_results(sides_.runs)) output.result = pair.any();
    if (pair.is_whole()) {
      output.difference = stored_difference(sides_.runs, pair.views());
    } else {
      output.only_in = as_side(lead);
    }
    if (const int64_t layer = run.writer(write); layer != kNoLayer) {
      LayerReport& row = report_.layers[places_[lead][layer]];
      output.may_overflow = row.origin && row.origin->loss_scaled;
      // Where no layers are paired, the results are all that can show a difference in bits.
      const std::vector<Output>& outputs = run.layer(layer).outputs;
      const bool may_differ =
          !output.difference || output.difference->differing > 0 || output.difference->sampled;
      if (row.only_in && pair.is_whole() && may_differ) {
        row.bit_difference = {std::ranges::find(outputs, write, &Output::tensor) - outputs.begin()};
        row.difference = output.difference;
      }
    }
    report_.outputs.push_back(std::move(output));
  }

  Report& report_;
  const ProgramSides& sides_;
  Both<std::vector<LayerReport>> outlines_;
  align::Trace trace_;
  Both<std::vector<int64_t>> places_;  ///< For each layer, its row in the report.
  Both<std::vector<std::vector<int64_t>>> users_;
};

}  // namespace

void compare_programs(Report& report, std::vector<LayerReport> replayed,
                      const ProgramSides& sides) {
  ProgramReport(report, std::move(replayed), sides).fill();
}

}  // namespace firstdiff
