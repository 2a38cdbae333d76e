#include "kernels/referee/explanations/transforms.h"

#include <algorithm>

#include "kernels/referee/evidence/winograd_corners.h"
#include "kernels/referee/explanations/missing_terms.h"
#include "kernels/referee/explanations/narrowing.h"
#include "kernels/referee/explanations/noise.h"

namespace firstdiff {
namespace {

/// Whether a float32 transform's errors vanish in the rounding of a 16-bit output, so that their
/// distribution cannot be tested. Those at the corners of a wide kernel's tiles do not vanish.
bool is_below_rounding(const LayerFacts& layer, const Prediction& prediction) {
  return layer.has_half_result() && prediction.arithmetic.transform.roundoff == 0 &&
         !has_noisy_corners(layer, prediction);
}

/// Whether the sample has many distinct elements, of which too few fail a direct sum's bounds to
/// show a pattern.
bool few_of_many_fail(const ErrorSample& sample) {
  const auto fails = [](const JudgedElement& it) {
    return magnitude(it.value - it.reference) > it.allowed;
  };
  return std::ssize(sample.distinct) >= 3 * kFewestErrors &&
         std::ranges::count_if(sample.distinct, fails) < kFewestErrors;
}

/// Whether Winograd would visibly change most elements. Tiles of zeros and tiny sums stay exact.
bool would_disturb_most(Evidence& evidence, const Arithmetic& arithmetic) {
  if (arithmetic.transform.spread != Spread::kTile || arithmetic.result.is_narrow()) return false;
  constexpr double kVisibleSpacings = 1024;
  const ErrorSample& sample = evidence.sample();
  Arithmetic direct = arithmetic;
  direct.transform.spread = Spread::kNone;
  const std::vector<Recomputer::Result> with = evidence.recomputer().at(sample.places, arithmetic);
  const std::vector<Recomputer::Result> without = evidence.recomputer().at(sample.places, direct);
  size_t reached = 0;
  for (size_t i = 0; i < with.size(); ++i) {
    const double added = with[i].element.allowed - without[i].element.allowed;
    reached += added > kVisibleSpacings * arithmetic.result.spacing(sample.references[i]) ? 1 : 0;
  }
  return 2 * reached > with.size();
}

}  // namespace

Predictions guessed_transforms(const LayerFacts& layer) {
  if (!layer.is_product() || !layer.is_recording()) return {};
  // Where TF32 is permitted, the transforms may still run in float32, with errors to match.
  Predictions direct{{layer.strict()}};
  if (layer.usual() != layer.strict()) direct.push_back({layer.usual(), layer.usual_precision()});
  Predictions all;
  for (const Prediction& base : direct) {
    const auto add = [&](Spread spread, const char* name, const char* note) {
      Prediction& added = all.emplace_back(base);
      added.arithmetic.transform = {.spread = spread, .is_guess = true};
      added.note = note;
      added.variant = base.precision.empty() ? name : text("{} in {}", name, base.precision);
      added.loose = !is_below_rounding(layer, added);
    };
    if (layer.plan().winograd_possible)
      add(Spread::kTile, "Winograd", "its errors are as large as Winograd's or FFT's");
    if (layer.plan().fft_possible) add(Spread::kPlane, "FFT", "its errors are as large as FFT's");
  }
  return all;
}

// Only transforms of 11 bits and of up to 3 taps are accepted. With fewer bits or wider kernels,
// the errors would be as large as the result.
Predictions tensor_core_transforms(const LayerFacts& layer) {
  const bool winograd = layer.method() == Method::kWinograd ||
                        (layer.is_recording() && layer.plan().winograd_possible);
  const bool eleven_bits = (layer.multiplies_float32() && layer.permissions().tf32) ||
                           layer.operands() == DType::kFloat16;
  if (!layer.is_product() || !winograd || !eleven_bits || layer.has_wide_taps() ||
      layer.plan().taps.size() > 2) {
    return {};
  }
  Arithmetic arithmetic = layer.usual();
  arithmetic.transform = {.spread = Spread::kTile,
                          .is_guess = layer.is_recording(),
                          .is_evident = !layer.is_recording(),
                          .roundoff = kTf32.format.roundoff()};
  return {{.arithmetic = arithmetic,
           .precision = layer.usual_precision(),
           .note = "its errors are those of Winograd on tensor cores",
           .variant = "narrowed tiles",
           .loose = true}};
}

bool has_noisy_corners(const LayerFacts& layer, const Prediction& prediction) {
  return layer.has_wide_taps() && prediction.arithmetic.transform.spread == Spread::kTile;
}

Objection refine_by_operands_shown(Evidence& evidence, Prediction& prediction) {
  const Narrowing shown =
      prediction.arithmetic.transform.is_guess ? narrowing_shown(evidence) : Narrowing{};
  if (!shown) return "";
  if (prediction.arithmetic.operand_roundoff > 0)
    return "the errors show just how the operands were narrowed";
  prediction.arithmetic.narrowing = shown;
  prediction.precision = evidence.layer().usual_precision();
  return "";
}

Objection test_transform_sample(Evidence& evidence, const Prediction& prediction) {
  if (!has_noisy_corners(evidence.layer(), prediction)) return test_noise(evidence, prediction);
  // The few correct errors at the corners outweigh all others, and may fit a pattern by chance.
  if (few_of_many_fail(evidence.sample())) return "";
  const Objection pattern = test_noise(evidence, prediction);
  return pattern.empty() ? test_for_missing_terms(evidence) : pattern;
}

Objection test_transform_errors(Evidence& evidence, const Scan& scan, const Scan& before) {
  const LayerFacts& layer = evidence.layer();
  if (is_below_rounding(layer, scan.prediction)) return "";
  const Arithmetic& arithmetic = scan.prediction.arithmetic;
  const bool corners = has_noisy_corners(layer, scan.prediction);
  const ErrorSpread spread(scan.statistics);
  Objection objection = test_progress(scan, before);
  // The bound of a wide kernel's tile is that of its worst corner.
  if (objection.empty()) objection = test_distribution(spread, corners ? 6 : 2);
  if (!objection.empty()) return objection;
  if (spread.few_are_off() && would_disturb_most(evidence, arithmetic))
    return "nearly all elements are exact";
  if (spread.tail() <= ErrorSpread::kLongestTail) return "";
  // TF32's bounds hide how many elements float32's would reject.
  const bool hidden = arithmetic.operand_roundoff < before.prediction.arithmetic.operand_roundoff;
  if ((hidden ? layer.result().count() : before.failing()) <= 2) return kFewStandOut;
  if (spread.tail() <= ErrorSpread::kLongestUnevenTail) return "";
  // A very large input also raises the bounds of tiles that it does not reach. With noisy corners
  // that widens the whole distribution, so the tail is compared with its middle half (22 bins are 3
  // times that of normal errors). A fault could widen it too, but would not follow the tiles.
  const bool follows_tiles =
      corners && spread.tail() <= 3 * (spread.upper_quartile - spread.lower_quartile) &&
      errors_peak_at_corners(evidence.recomputer(), layer.result(), layer.output(), arithmetic);
  return follows_tiles ? "" : kFewStandOut;
}

Objection test_transform_scan(Evidence& evidence, const Scan& scan) {
  return test_transform_errors(evidence, scan, evidence.closest());
}

std::string precision_within_transform(Evidence& evidence, const Prediction& prediction) {
  if (!prediction.arithmetic.transform.is_guess || prediction.arithmetic.narrowing) return "";
  for (const Prediction& narrowed : narrowings(evidence.layer())) {
    // Float16 has as many digits as TF32, so the test for TF32 covers it.
    if (!narrowed.permitted && narrowed.precision != kFp16.name &&
        follows_narrowing(evidence, narrowed.arithmetic)) {
      return narrowed.precision + kOrTheLike;
    }
  }
  return "";
}

}  // namespace firstdiff
