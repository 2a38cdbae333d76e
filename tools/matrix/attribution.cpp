// A cause is named only if there is a control: a passing cell that differs in that cause alone.
#include "tools/matrix/attribution.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "tools/matrix/cell.h"

namespace firstdiff {
namespace {

using Keys = std::set<std::string>;

/// The cards of one model that ran with the same software.
struct Peers {
  Keys passing;
  Keys failing;
  std::map<std::string, Keys> failing_by_node;
  Keys passing_nodes;
  /// The failing cards, by the layer in which they fail.
  std::map<std::string, Keys> failing_by_layer;
  std::map<std::string, Keys> machines_by_layer;
};

/// A pass under other options, such as fewer repeats or a wider tolerance, is not a control.
std::string under_options(const std::string& key, const Cell& cell) {
  return text("{}\n{}", key, join(cell.options, "\n"));
}

class Controls {
 public:
  explicit Controls(const Matrix& matrix) {
    for (const Cell& cell : matrix.cells) {
      if (!cell.ran()) continue;
      const std::string card = card_key(cell);
      const std::string software = software_key(cell);
      cards_.insert(card);
      software_.insert(software);
      Peers& peers = peers_[{cell.model, software}];
      if (cell.passes()) {
        peers.passing.insert(card);
        peers.passing_nodes.insert(cell.node);
        passing_cards_.insert(under_options(card, cell));
        passing_models_.insert(under_options(cell.model, cell));
        passing_nodes_by_software_[software].insert(cell.node);
      } else {
        peers.failing.insert(card);
        peers.failing_by_layer[cell.result.layer].insert(card);
        peers.machines_by_layer[cell.result.layer].insert(cell.node.empty() ? card : cell.node);
        if (!cell.node.empty()) peers.failing_by_node[cell.node].insert(card);
      }
    }
  }

  [[nodiscard]] FaultPattern pattern_of(const Cell& cell) const {
    if (!cell.link.empty()) return FaultPattern::kLink;
    if (passing_cards_.empty()) return without_controls();
    const Peers& peers = peers_.at({cell.model, software_key(cell)});
    return peers.passing.empty() ? where_all_peers_fail(cell, peers)
                                 : where_peers_pass(cell, peers);
  }

 private:
  [[nodiscard]] FaultPattern without_controls() const {
    if (cards_.size() > 1)
      return software_.size() > 1 ? FaultPattern::kEverywhere : FaultPattern::kEveryCard;
    return software_.size() > 1 ? FaultPattern::kEveryStack : FaultPattern::kAlone;
  }

  [[nodiscard]] FaultPattern where_peers_pass(const Cell& cell, const Peers& peers) const {
    const std::string card = card_key(cell);
    // Software that fails only at times on one card may do so on any.
    const auto also_passes = [&](const std::string& other) {
      return peers.passing.contains(other);
    };
    if (also_passes(card)) return FaultPattern::kComesAndGoes;
    if (std::ranges::any_of(peers.failing, also_passes)) return FaultPattern::kScattered;
    if (passing_cards_.contains(under_options(card, cell))) return FaultPattern::kStackOnCard;
    if (cell.result.verdict < Verdict::kWrong) return FaultPattern::kMild;

    // A node whose cards all fail counts once. Broken parts are rare, so many suspects clear them.
    size_t suspects = peers.failing.size();
    bool with_its_node = false;
    for (const auto& [node, cards] : peers.failing_by_node) {
      if (cards.size() < 2 || peers.passing_nodes.contains(node)) continue;
      suspects -= cards.size() - 1;
      with_its_node |= node == cell.node;
    }
    constexpr size_t kPassingPerSuspect = 3;
    if (suspects > 1 && suspects * kPassingPerSuspect > peers.passing.size())
      return FaultPattern::kScattered;
    return with_its_node ? FaultPattern::kNode : FaultPattern::kCard;
  }

  [[nodiscard]] FaultPattern where_all_peers_fail(const Cell& cell, const Peers& peers) const {
    const Keys& alike = peers.failing_by_layer.at(cell.result.layer);
    const bool mended_on_a_card = std::ranges::any_of(alike, [&](const std::string& card) {
      return passing_cards_.contains(under_options(card, cell));
    });
    // Separate machines are unlikely to break in the same layer, but the cards of one node may.
    const bool on_several_machines = peers.machines_by_layer.at(cell.result.layer).size() > 1;
    const bool by_stack =
        mended_on_a_card ||
        (on_several_machines && passing_models_.contains(under_options(cell.model, cell)));
    const auto other_models = passing_nodes_by_software_.find(software_key(cell));
    const bool by_model = other_models != passing_nodes_by_software_.end();
    if (by_stack && peers.failing.size() == 1 && cell.result.verdict == Verdict::kUnstable)
      return FaultPattern::kCardOrStack;
    if (by_stack) return by_model ? FaultPattern::kStackOnModel : FaultPattern::kStack;
    if (!by_model) return FaultPattern::kConfounded;
    const bool beside_another_model = alike.size() > 1 && other_models->second.contains(cell.node);
    return on_several_machines || beside_another_model ? FaultPattern::kModel
                                                       : FaultPattern::kCardOrModel;
  }

  std::map<std::pair<std::string, std::string>, Peers> peers_;  ///< By model and software.
  Keys cards_;
  Keys software_;
  Keys passing_cards_;
  Keys passing_models_;
  std::map<std::string, Keys> passing_nodes_by_software_;
};

}  // namespace

std::vector<MatrixFinding> findings_of(const Matrix& matrix) {
  const Controls controls(matrix);
  std::map<FaultPattern, CellGroup> by_pattern;
  for (const Cell& cell : matrix.cells) {
    if (cell.fails()) by_pattern[controls.pattern_of(cell)].push_back(&cell);
  }
  std::vector<MatrixFinding> findings;
  findings.reserve(by_pattern.size());
  for (auto& [pattern, cells] : by_pattern) findings.push_back({pattern, std::move(cells)});
  return findings;
}

std::string what_it_follows(FaultPattern pattern) {
  switch (pattern) {
    case FaultPattern::kCard: return "card";
    case FaultPattern::kNode: return "node";
    case FaultPattern::kLink: return "link";
    case FaultPattern::kStack:
    case FaultPattern::kStackOnModel: return "stack";
    case FaultPattern::kModel: return "model";
    case FaultPattern::kStackOnCard:
    case FaultPattern::kComesAndGoes:
    case FaultPattern::kScattered:
    case FaultPattern::kEverywhere: return "neither";
    default: return "unknown";
  }
}

}  // namespace firstdiff
