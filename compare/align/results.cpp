#include "compare/align/results.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"

namespace firstdiff::align {
namespace {

using Group = Both<std::vector<ProgramResult>>;
/// Results with equal keys are paired in their order. An empty key is no match.
using KeyOf = std::function<std::string(size_t side, const ProgramResult&)>;

std::vector<ProgramResult> final_outputs(const Run& run) {
  std::vector<ProgramResult> results;
  for (const TensorId id : run.graph().outputs) results.push_back({.tensor = id});
  return results;
}

std::string form_of(const Run& run, const ProgramResult& result) {
  TensorType type = run.tensor(result.tensor).type;
  std::erase(type.shape, 1);
  return text("{} {}", is_float(type.dtype), shape_text(type.shape));
}

class ResultMatcher {
 public:
  ResultMatcher(const Runs& runs, const Pairing& pairing) : runs_(runs), pairing_(pairing) {}

  void add(ResultKind kind, Group group) {
    const bool is_named = kind == ResultKind::kReturned || kind == ResultKind::kGradient;
    const bool have_one_count = group[kCapture].size() == group[kReplay].size();
    const size_t first = pairs_.size();
    take(group, [&](size_t side, const ProgramResult& result) {
      const std::string name = name_of(side, result);
      return name.empty() ? "" : name + form_of(runs_[side], result);
    });
    take(group, std::bind_front(&ResultMatcher::maker_of, this));
    const size_t guessed = pairs_.size();
    take(group, [&](size_t side, const ProgramResult& result) {
      return is_named || runs_[side].carries_data(result.tensor) ? form_of(runs_[side], result)
                                                                 : "";
    });
    if (is_named && have_one_count) take(group, std::bind_front(&ResultMatcher::name_of, this));
    const Both<bool> is_left{has_data(kCapture, group), has_data(kReplay, group)};
    for (ResultPair& pair : std::span(pairs_).subspan(guessed))
      pair.is_certain = !is_left[kCapture] && !is_left[kReplay];
    const bool is_lacking =
        (is_left[kCapture] && is_left[kReplay]) || (is_named && pairs_.size() == first);
    for (const size_t side : kSides) {
      for (ProgramResult& result : group[side]) {
        ResultPair& pair = pairs_.emplace_back();
        pair.lack = lack_of(side, result, is_lacking);
        pair.results[side] = std::move(result);
      }
    }
  }

  std::vector<ResultPair> in_order() {
    for (ResultPair& pair : pairs_) {
      for (const size_t side : kSides) {
        if (!pair.results[side]) continue;
        const int64_t size = runs_[side].size();
        const int64_t ran =
            pair.any().kind == ResultKind::kKept ? size : pair.results[side]->layers_before;
        pair.row = std::max(pair.row, pairing_.row_of(side, std::clamp<int64_t>(ran, 1, size) - 1));
      }
    }
    std::ranges::stable_sort(pairs_, {}, &ResultPair::row);
    return std::move(pairs_);
  }

 private:
  /// The bools that a program reads are mostly checks, which releases add and drop.
  [[nodiscard]] bool is_data(size_t side, const ProgramResult& result) const {
    const DType dtype = runs_[side].tensor(result.tensor).type.dtype;
    return runs_[side].carries_data(result.tensor) &&
           (result.kind == ResultKind::kKept ? is_float(dtype) : dtype != DType::kBool);
  }

  [[nodiscard]] bool has_data(size_t side, const Group& group) const {
    return std::ranges::any_of(group[side],
                               [&](const ProgramResult& it) { return is_data(side, it); });
  }

  [[nodiscard]] const char* lack_of(size_t side, const ProgramResult& result,
                                    bool is_lacking) const {
    if (result.kind == ResultKind::kGradient) return "has this gradient";
    if (result.kind == ResultKind::kKept && is_data(side, result) && !name_of(side, result).empty())
      return "ends with this change to a weight";
    return is_lacking && is_data(side, result) ? "has a result of this shape" : nullptr;
  }

  /// A result that was merely kept has a name if it is a weight that the program has updated.
  [[nodiscard]] std::string name_of(size_t side, const ProgramResult& result) const {
    if (result.kind == ResultKind::kRead) return "";
    if (result.kind != ResultKind::kKept) return "." + result.name;
    const TensorId weight = runs_[side].weight_in(result.tensor);
    return weight == kNoTensor ? "" : runs_[side].tensor(weight).name;
  }

  /// The row of the layer that computed it, before any copies.
  [[nodiscard]] std::string maker_of(size_t side, const ProgramResult& result) const {
    const Run& run = runs_[side];
    for (TensorId write = run.last_write(result.tensor); write != kNoTensor;) {
      const int64_t layer = run.writer(write);
      if (layer == kNoLayer) break;
      if (run.kind(layer) != LayerKind::kCopy) {
        const std::vector<TensorId> outputs = run.results(layer);
        return text("{} {} {}", pairing_.row_of(side, layer),
                    std::ranges::find(outputs, write) - outputs.begin(),
                    form_of(runs_[side], result));
      }
      write = run.last_write(run.operands(layer).front());
    }
    return "";
  }

  void take(Group& group, const KeyOf& key_of) {
    std::map<std::string, Both<std::vector<size_t>>> alike;
    for (const size_t side : kSides) {
      for (size_t i = 0; i < group[side].size(); ++i)
        alike[key_of(side, group[side][i])][side].push_back(i);
    }
    alike.erase("");
    std::map<size_t, size_t> matches;
    for (const auto& [key, places] : alike) {
      for (size_t k = 0; k < std::min(places[kCapture].size(), places[kReplay].size()); ++k)
        matches[places[kCapture][k]] = places[kReplay][k];
    }
    for (const auto& [i, j] : matches) {
      pairs_.push_back({{group[kCapture][i], group[kReplay][j]}});
      group[kCapture][i].tensor = group[kReplay][j].tensor = kNoTensor;
    }
    for (auto& results : group)
      std::erase_if(results, [](const ProgramResult& it) { return it.tensor == kNoTensor; });
  }

  const Runs& runs_;
  const Pairing& pairing_;
  std::vector<ResultPair> pairs_;
};

}  // namespace

bool ResultPair::has_one_form(const Runs& runs) const {
  return form_of(runs[kCapture], results[kCapture].value()) ==
         form_of(runs[kReplay], results[kReplay].value());
}

bool list_results(const Runs& runs) {
  return std::ranges::none_of(runs, [](const Run& run) { return run.recording().results.empty(); });
}

std::vector<ResultPair> pair_results(const Runs& runs, const Pairing& pairing) {
  std::map<std::pair<ResultKind, std::optional<int64_t>>, Group> groups;
  for (const size_t side : kSides) {
    for (const ProgramResult& result :
         list_results(runs) ? runs[side].recording().results : final_outputs(runs[side])) {
      const bool has_step = result.kind != ResultKind::kKept;
      groups[{result.kind, has_step ? pairing.shared_step(result.step) : std::nullopt}][side]
          .push_back(result);
    }
  }
  ResultMatcher matcher(runs, pairing);
  for (auto& [key, group] : groups) matcher.add(key.first, std::move(group));
  return matcher.in_order();
}

}  // namespace firstdiff::align
