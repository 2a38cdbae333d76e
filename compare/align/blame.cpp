#include "compare/align/blame.h"

#include <algorithm>

#include "base/text.h"

namespace firstdiff::align {
namespace {

constexpr size_t kMostReasons = 4;
constexpr size_t kMostOperators = 8;

/// "aten::_softmax.default" becomes "softmax".
std::string operator_name(const Layer& layer) {
  const size_t start = layer.call.find_first_not_of(":_", layer.call.find("::"));
  const std::string name = layer.call.substr(start == std::string::npos ? 0 : start);
  return layer.call.starts_with("region::") ? "a " + name.substr(0, name.find('.')) + " region"
                                            : name.substr(0, name.find('.'));
}

std::string operators_text(std::vector<std::string> names) {
  if (names.size() > kMostOperators) {
    names.resize(kMostOperators);
    names.emplace_back("and more");
  }
  return join(names, ", ");
}

}  // namespace

/// The innermost module around some layers of each side.
class Blame::Enclosure {
 public:
  void add(size_t side, std::string_view module) {
    modules_[side] = modules_[side] ? common_module(*modules_[side], module) : module;
  }
  [[nodiscard]] bool empty() const { return !modules_[kCapture] && !modules_[kReplay]; }

  [[nodiscard]] std::string_view module() const {
    const auto& [a, b] = modules_;
    if (!a || !b) return a.value_or(b.value_or(""));
    // A wrapper such as DistributedDataParallel puts its own name in front of every module's.
    const auto wraps = [](std::string_view whole, std::string_view inner) {
      return !inner.empty() && whole.ends_with(text(".{}", inner));
    };
    return wraps(*a, *b) || wraps(*b, *a) ? *a : common_module(*a, *b);
  }

 private:
  Both<std::optional<std::string_view>> modules_;
};

Blame::Blame(const Runs& runs, const Pairing& pairing, Sources& sources)
    : runs_(runs), pairing_(pairing), sources_(sources) {}

const Oddity* Blame::oddity_of(size_t side, int64_t layer) const {
  const auto found = oddities_.find(pairing_.row_of(side, layer));
  return found == oddities_.end() ? nullptr : &found->second;
}

bool Blame::carries_data(size_t side, int64_t layer) const {
  return runs_[side].carries_data(runs_[side].layer(layer).outputs.front().tensor);
}

void Blame::attach(TensorId capture_write, Suspicion suspicion) {
  suspicions_.insert_or_assign(capture_write, std::move(suspicion));
}

const Suspicion* Blame::attached_to(TensorId capture_write) const {
  const auto found = suspicions_.find(capture_write);
  return found == suspicions_.end() ? nullptr : &found->second;
}

const Suspicion* Blame::earliest_in(const Stretch& stretch) const {
  for (const int64_t layer : stretch.layers[kCapture]) {
    for (const TensorId write : runs_[kCapture].results(layer)) {
      if (attached_to(write) != nullptr && carries_data(kCapture, layer)) return attached_to(write);
    }
  }
  return nullptr;
}

/// The modules around each kind of layer that may be to blame.
struct Blame::Enclosures {
  Enclosure of_data;
  Enclosure of_masks;
  Enclosure fed;  ///< Layers that are given another mask.
  Enclosure scope;
};

void Blame::enclose(size_t side, int64_t layer, Enclosures& all) const {
  const Oddity* oddity = oddity_of(side, layer);
  const bool is_own = !is_paired(pairing_.rows()[pairing_.row_of(side, layer)]) ||
                      (oddity != nullptr && oddity->is_own());
  if (!carries_data(side, layer)) {
    if (is_own) all.of_masks.add(side, runs_[side].module(layer));
    return;
  }
  const auto add = [&](Enclosure& enclosure, int64_t index) {
    enclosure.add(side, runs_[side].module(index));
    all.scope.add(kCapture, pairing_.shared_module(side, index));
  };
  if (is_own) add(all.of_data, layer);
  if (oddity == nullptr) return;
  if (oddity->has_other_mask) add(all.fed, layer);
  if (side != kCapture) return;
  for (const int64_t maker : oddity->crossed_makers) add(all.of_data, maker);
}

// The layers that compute with data come first. Those that make masks and positions often differ
// between two releases without any effect, so they are blamed only if nothing else differs.
void Blame::place(Suspicion& suspicion) const {
  Enclosures all;
  for (const size_t side : kSides) {
    for (const int64_t layer : suspicion.stretch.layers[side]) {
      if (runs_[side].kind(layer) == LayerKind::kComputation) enclose(side, layer, all);
    }
  }
  const Enclosure& otherwise = all.of_masks.empty() ? all.fed : all.of_masks;
  suspicion.module = (all.of_data.empty() ? otherwise : all.of_data).module();
  suspicion.scope = all.scope.module();
}

Suspicion Blame::suspect(Suspicion suspicion, bool only_passes_on) {
  place(suspicion);
  const Suspicion* earlier = earliest_in(suspicion.stretch);
  if (earlier == nullptr) return suspicion;
  const bool is_inner =
      earlier->module != suspicion.module && is_within(earlier->module, suspicion.module);
  if (!is_inner && !only_passes_on && !earlier->is_drawn) return suspicion;
  Suspicion inherited = *earlier;
  inherited.scope = suspicion.scope;
  return inherited;
}

/// Sources in the stretch that layers of different ops have read, so that nothing has paired them.
std::vector<Both<TensorId>> Blame::unshared_sources(const Stretch& stretch) {
  const auto is_candidate = [&](TensorId a, TensorId b) {
    const Source& first = *runs_[kCapture].source(a);
    const Source& second = *runs_[kReplay].source(b);
    if (first.recipe || second.recipe || first.kind != second.kind) return false;
    const Both<TensorId> namesakes{sources_.namesake(kReplay, b), sources_.namesake(kCapture, a)};
    const Shape& shape = runs_[kCapture].tensor(a).type.shape;
    if (first.kind == SourceKind::kWeight && namesakes != Both<TensorId>{kNoTensor, kNoTensor})
      return namesakes[0] == a;
    return !shape.empty() && (namesakes[0] == a || shape == runs_[kReplay].tensor(b).type.shape);
  };
  std::vector<Both<TensorId>> found;
  for (const TensorId a : stretch.sources[kCapture]) {
    std::vector<Both<TensorId>> pairs;
    for (const TensorId b : stretch.sources[kReplay]) {
      if (is_candidate(a, b)) pairs.push_back({a, b});
    }
    const auto are_same = [&](const Both<TensorId>& it) { return have_same_bits(runs_, it); };
    const auto differ = [&](const Both<TensorId>& it) { return sources_.differ_in_any_layout(it); };
    if (!pairs.empty() && std::ranges::none_of(pairs, are_same) &&
        std::ranges::all_of(pairs, differ))
      found.push_back(pairs.front());
  }
  return found;
}

std::vector<Both<TensorId>> Blame::other_sources(const Stretch& stretch) {
  std::vector<Both<TensorId>> sources;
  for (const int64_t layer : stretch.layers[kCapture]) {
    if (const Oddity* oddity = oddity_of(kCapture, layer))
      std::ranges::copy(oddity->sources, std::back_inserter(sources));
  }
  return sources.empty() ? unshared_sources(stretch) : sources;
}

bool Blame::has_other_weights(const Stretch& stretch) {
  return std::ranges::any_of(stretch.sources[kCapture], [&](TensorId source) {
    const TensorId namesake = sources_.namesake(kCapture, source);
    return std::ranges::binary_search(stretch.sources[kReplay], namesake) &&
           sources_.is_other_weight({source, namesake});
  });
}

std::vector<std::string> Blame::paired_reasons(const Suspicion& suspicion) const {
  std::vector<std::string> reasons;
  for (const int64_t layer : suspicion.stretch.layers[kCapture]) {
    const Oddity* oddity = oddity_of(kCapture, layer);
    if (oddity == nullptr) continue;
    const std::string& name = runs_[kCapture].layer(layer).name;
    if (oddity->has_other_mask && carries_data(kCapture, layer))
      reasons.push_back(text("{} is given another mask or other positions.", name));
    if (!is_within(runs_[kCapture].module(layer), suspicion.module)) continue;
    for (const ArgumentDifference& it : oddity->arguments)
      reasons.push_back(text("In {}, {}.", name, it.sentence));
    if (oddity->is_crossed) reasons.push_back(text("{} reads other elements or tensors.", name));
  }
  reasons.resize(std::min(reasons.size(), kMostReasons));
  return reasons;
}

std::vector<std::string> Blame::unpaired_reasons(const Suspicion& suspicion) const {
  Both<std::vector<std::string>> names;
  Both<std::map<std::string, std::string>> forms;  // Of the first layer with each name.
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    for (const int64_t index : suspicion.stretch.layers[side]) {
      if (run.kind(index) != LayerKind::kComputation ||
          !is_within(run.module(index), suspicion.module) ||
          is_paired(pairing_.rows()[pairing_.row_of(side, index)]))
        continue;
      const Layer& layer = run.layer(index);
      const std::string form = text(
          "{} of {}", layer.op, shape_text(run.tensor(layer.outputs.front().tensor).type.shape));
      if (forms[side].emplace(operator_name(layer), form).second)
        names[side].push_back(operator_name(layer));
    }
  }
  std::vector<std::string> reasons;
  for (const std::string& name : names[kCapture]) {
    if (!reasons.empty() || !forms[kReplay].contains(name) ||
        forms[kReplay][name] == forms[kCapture][name])
      continue;
    reasons.push_back(sides_text("The first " + name, forms[kCapture][name], forms[kReplay][name]) +
                      ".");
  }
  for (const size_t side : kSides) {
    std::erase_if(names[side],
                  [&](const std::string& name) { return forms[1 - side].contains(name); });
    if (!names[side].empty())
      reasons.push_back(text("Only the {} runs {}.", side_name(side), operators_text(names[side])));
  }
  return reasons;
}

/// Finds the row that wrote the capture's tensor, or else the replay's, and the worst element
/// there.
void Blame::locate(const Suspicion& suspicion, Explanation& found) const {
  const std::optional<Distance>& stored = suspicion.likeness.stored;
  for (const size_t side : kSides) {
    const Run& run = runs_[side];
    const TensorId write = run.last_write(suspicion.views[side]);
    if (write == kNoTensor || run.writer(write) == kNoLayer) continue;
    found.row = pairing_.row_of(side, run.writer(write));
    if (side == kReplay && is_paired(pairing_.rows()[found.row])) return;
    const std::vector<Output>& outputs = run.layer(run.writer(write)).outputs;
    found.element = {std::ranges::find(outputs, write, &Output::tensor) - outputs.begin()};
    if (!stored || stored->largest == 0) return;
    if (const auto element = run.locate(suspicion.views[side], stored->position, {&write, 1}))
      found.element = {found.element.output, element->position, stored->first, stored->second};
    return;
  }
}

Explanation Blame::explain(const Suspicion& suspicion, int64_t row) {
  const Likeness& likeness = suspicion.likeness;
  Explanation found{.row = row,
                    .difference = {.module = std::string(suspicion.module),
                                   .reasons = paired_reasons(suspicion)}};
  locate(suspicion, found);
  ProgramDifference& difference = found.difference;
  std::ranges::move(unpaired_reasons(suspicion), std::back_inserter(difference.reasons));
  if (!suspicion.remark.empty()) difference.reasons.push_back(suspicion.remark);
  const bool is_typical = likeness.measured.typical > likeness.allowed.typical;
  difference.size = is_typical ? likeness.measured.typical : likeness.measured.largest;
  difference.rounding = is_typical ? likeness.allowed.typical : likeness.allowed.largest;

  for (const int64_t layer : suspicion.stretch.layers[kCapture]) {
    const Oddity* oddity = oddity_of(kCapture, layer);
    found.has_other_number |=
        oddity != nullptr &&
        std::ranges::any_of(oddity->arguments,
                            [](const ArgumentDifference& it) { return it.gap > 0; });
  }
  for (const Both<TensorId>& it : other_sources(suspicion.stretch))
    found.sources.push_back(sources_.described(it));
  if (!found.sources.empty()) difference.cause = found.sources.front().cause;
  if (suspicion.is_drawn) difference.cause = Cause::kRandom;
  return found;
}

}  // namespace firstdiff::align
