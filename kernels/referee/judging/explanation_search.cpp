#include "kernels/referee/judging/explanation_search.h"

#include "kernels/referee/evidence/diagnosis.h"
#include "kernels/referee/explanations/table.h"

namespace firstdiff {
namespace {

class ExplanationSearch {
 public:
  ExplanationSearch(const LayerFacts& layer, bool tiles, RowResults* rows)
      : layer_(layer), evidence_(layer, tiles), rows_(rows) {
    // The 16-bit gradients of norms often need a later row. A thorough sum has one thread for all
    // its terms, which takes minutes for a batch of images, and only widens that row's bounds.
    if (layer.is_half_gradient() && is_large_norm(layer.plan(), layer.call())) {
      try_rows(Effort::kPlainSums);
      if (decision_ && decision_->verdict == Verdict::kRounding) return;
      decision_.reset();
      evidence_.forget_scans();
    }
    try_rows(Effort::kFull);
    if (!decision_) decision_ = {Verdict::kWrong, evidence_.closest()};
  }

  [[nodiscard]] const Scan& bounds() const { return decision_.value().bounds; }

  Finding finding() {
    const Decision& decision = decision_.value();
    if (decision.verdict == Verdict::kRounding) return passing_finding();
    Finding finding = failing_finding(decision.verdict);
    if (decision.verdict == Verdict::kPrecision) {
      finding.precision = decision.cause;
      finding.diagnosis = {share_text(finding.failing, finding.elements) + "."};
      return finding;
    }
    const Failures& failures = evidence_.failures();
    finding.first_failures = failures.first;
    finding.diagnosis = diagnose(failures.summary, failures.spread, evidence_.bias());
    if (!decision.cause.empty()) finding.diagnosis.push_back(decision.cause);
    return finding;
  }

 private:
  struct Decision {
    Verdict verdict;
    Scan bounds;        ///< The permitted bounds that the report shows.
    std::string cause;  ///< The lower precision, or a sentence on the fault.
  };

  /// With plain sums, only a pass counts.
  enum class Effort { kPlainSums, kFull };

  void try_rows(Effort effort) {
    if (rows_ != nullptr) rows_->clear();
    for (const Explanation& row : explanations_for(layer_)) {
      if (decision_) {
        if (rows_ == nullptr) break;
        pass_over(row);
      } else if (row.find_fault == nullptr) {
        try_arithmetic(row, effort);
      } else if (effort == Effort::kFull) {
        seek_fault(row);
      } else {
        break;
      }
    }
  }

  void log(std::string name, RowOutcome outcome, std::string reason = "") {
    if (rows_ != nullptr) rows_->push_back({std::move(name), outcome, std::move(reason)});
  }

  void pass_over(const Explanation& row) {
    if (row.find_fault == nullptr && row.predict(layer_).empty()) {
      log(row.name, RowOutcome::kDoesNotApply, row.applies);
    } else {
      log(row.name, RowOutcome::kNotNeeded);
    }
  }

  void seek_fault(const Explanation& row) {
    const std::optional<std::string> fault = row.find_fault(evidence_);
    log(row.name, fault ? RowOutcome::kFits : RowOutcome::kDoesNotFit, fault.value_or(""));
    if (fault) decision_ = {Verdict::kWrong, evidence_.closest(), *fault};
  }

  void try_arithmetic(const Explanation& row, Effort effort) {
    std::vector<Prediction> predictions = row.predict(layer_);
    if (predictions.empty()) log(row.name, RowOutcome::kDoesNotApply, row.applies);
    for (Prediction& prediction : predictions) {
      const std::string name =
          prediction.variant.empty() ? row.name : text("{}: {}", row.name, prediction.variant);
      if (effort == Effort::kPlainSums && prediction.permitted && !prediction.loose)
        prediction.arithmetic.thorough = false;
      const Objection objection = try_prediction(row, prediction);
      if (!decision_) {
        log(name, RowOutcome::kDoesNotFit, objection);
        continue;
      }
      const bool permitted = decision_->verdict == Verdict::kRounding;
      log(name, permitted ? RowOutcome::kFits : RowOutcome::kFitsUnpermitted, decision_->cause);
      return;
    }
  }

  /// Sets the decision if the prediction fits, and otherwise says why not. Cheap tests come first.
  Objection try_prediction(const Explanation& row, Prediction& prediction) {
    Objection objection = row.refine == nullptr ? "" : row.refine(evidence_, prediction);
    if (objection.empty()) objection = test_single_elements(prediction);
    if (objection.empty() && row.test_sample != nullptr)
      objection = row.test_sample(evidence_, prediction);
    if (!objection.empty()) return objection;

    const Scan scan = evidence_.scan(prediction);
    if (row.test_scan != nullptr) objection = row.test_scan(evidence_, scan);
    if (!objection.empty()) return objection;
    if (scan.failing() > 0) {
      // If no prediction fits, the closest one decides which elements are reported.
      if (prediction.permitted) evidence_.keep_if_closer(scan);
      return text("its bounds leave out {} of {}", scan.failing(),
                  count_text(layer_.result().count(), "element"));
    }
    if (!prediction.permitted) {
      decision_ = {Verdict::kPrecision, evidence_.closest(), prediction.precision};
      return "";
    }
    const std::string hidden =
        row.hidden_precision == nullptr ? "" : row.hidden_precision(evidence_, prediction);
    decision_ = hidden.empty() ? Decision{Verdict::kRounding, scan}
                               : Decision{Verdict::kPrecision, evidence_.closest_tight(), hidden};
    return "";
  }

  /// A scan is worth its time only if the elements that are known to fail would pass it. A
  /// forbidden arithmetic is tried on a few more elements: a lone fault may fit it by chance, and a
  /// scan in which all the others fail walks each of their sums several times.
  Objection test_single_elements(const Prediction& prediction) {
    if (!evidence_.has_scan()) return "";
    const Extremes& known = evidence_.closest().statistics.extremes;
    const Recomputer::Result first = evidence_.element(known.first_failing, prediction.arithmetic);
    if (!first.right) return outside_bounds(first.element);
    if (prediction.permitted) return "";
    const Recomputer::Result worst = evidence_.element(known.worst_failing, prediction.arithmetic);
    if (!worst.right) return outside_bounds(worst.element);
    if (first.doubtful || worst.doubtful)
      return "its bounds are too wide to judge the failing elements";
    constexpr int64_t kOthers = 4;
    std::vector<Place> places;
    for (int64_t i = 0; i < kOthers; ++i)
      places.push_back({layer_.output(), layer_.result().count() * i / kOthers});
    for (const auto& other : evidence_.recomputer().at(places, prediction.arithmetic)) {
      if (!other.right) return outside_bounds(other.element);
    }
    return "";
  }

  [[nodiscard]] std::string index_of(Place place) const {
    return index_text(coordinate(place.position, shape_of(layer_.result())));
  }

  [[nodiscard]] Objection outside_bounds(const JudgedElement& element) const {
    return text("element {} is outside its bounds", index_of(element.place));
  }

  [[nodiscard]] Finding summary(Verdict verdict) const {
    const Extremes& extremes = bounds().statistics.extremes;
    Finding finding{.verdict = verdict,
                    .noise_ratio = ranked_size(extremes.noisiest),
                    .elements = layer_.result().count(),
                    .failing = bounds().failing()};
    if (extremes.first_nonfinite != 0)
      finding.first_nonfinite = evidence_.place_of(extremes.first_nonfinite);
    return finding;
  }

  Finding passing_finding() {
    const auto& [prediction, statistics] = bounds();
    const Extremes& extremes = statistics.extremes;
    Finding finding = summary(Verdict::kRounding);
    finding.note = prediction.note;
    if (extremes.first_unspecified != 0) {
      finding.note += finding.note.empty() ? "" : "; ";
      finding.note += "some elements may have any value, since libraries differ there by design";
    }
    // TF32 may be permitted without being used, so it is named only if float32 does not fit.
    if (!prediction.precision.empty() && extremes.noisiest != 0 &&
        !evidence_.element(extremes.noisiest, layer_.strict()).right) {
      finding.precision = prediction.precision;
    }
    if (extremes.first_invalid != 0) {
      finding.verdict = Verdict::kIncomplete;
      finding.note =
          text("element {} cannot be judged: {}",
               index_of(evidence_.place_of(extremes.first_invalid)), layer_.plan().doubt);
    }
    return finding;
  }

  Finding failing_finding(Verdict verdict) {
    const auto& [prediction, statistics] = bounds();
    const Recomputer::Result first =
        evidence_.element(statistics.extremes.first_failing, prediction.arithmetic);
    const Recomputer::Result worst =
        evidence_.element(statistics.extremes.worst_failing, prediction.arithmetic);
    if (first.right || worst.right) throw UnconfirmedScan();
    Finding finding = summary(verdict);
    finding.first_failures = {first.element};
    if (evidence_.has_failures()) finding.first_failures = evidence_.failures().first;
    finding.worst = worst.element;
    finding.evidence = evidence_.recomputer().evidence(first.element.place);
    return finding;
  }

  const LayerFacts& layer_;
  Evidence evidence_;
  RowResults* rows_;
  std::optional<Decision> decision_;
};

}  // namespace

Finding explain_output(const LayerFacts& layer, bool tiles, RowResults* rows) {
  return ExplanationSearch(layer, tiles, rows).finding();
}

AppliedBounds applied_bounds_for(Device& device, const Plan& plan, const Call& call, int output,
                                 Method method) {
  const LayerFacts layer(device, plan, call, output, method);
  const Scan scan = ExplanationSearch(layer, true, nullptr).bounds();
  return {scan.prediction.arithmetic, scan.statistics};
}

}  // namespace firstdiff
