#include "capture/run/remedies.h"

#include "base/enum_names.h"
#include "capture/run/arrangement.h"
#include "kernels/core/device_copy.h"
#include "kernels/cuda/backend/cuda_backend.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

struct Variation {
  std::string phrase;
  std::string option;
  Tuning tuning;
  Permissions permissions;
};

std::vector<Variation> variations_of(const Call& call, const Tuning& tuning, const Launch& launch) {
  std::vector<Variation> all;
  const auto add = [&](std::string phrase, std::string option) -> Variation& {
    return all.emplace_back(
        Variation{std::move(phrase), std::move(option), tuning, call.layer->permissions});
  };
  if (call.layer->op == kDeviceCopy) {
    const CopyEnds back = ends_of(*call.layer, CopyRoute::kReversed);
    add("in the other direction, from " + back.words(), "").tuning.copies = CopyRoute::kReversed;
    if (tuning.copies == CopyRoute::kDirect && back.from != kTheHost && back.to != kTheHost)
      add("through the host", "--staged-copies").tuning.copies = CopyRoute::kStaged;
    return all;
  }
  const auto workspace = launch.settings.find("workspace_bytes");
  if (workspace != launch.settings.end() && workspace->second != "0") {
    add("without workspace", "--workspace 0").tuning.workspace_bytes = 0;
  }
  if (call.layer->permissions.tf32)
    add("without TF32", "--precision fp32").permissions.tf32 = false;
  for (const Arrangement arrangement : {Arrangement::kContiguous, Arrangement::kChannelsLast}) {
    const bool distinct = arrangement == Arrangement::kContiguous || call.outputs.front().rank >= 4;
    if (arrangement == tuning.arrangement || !distinct || !rearranges(call, arrangement)) continue;
    add(text("in the {} layout", name_of(arrangement)), "--layout " + name_of(arrangement))
        .tuning.arrangement = arrangement;
  }
  if (launch.settings.contains("api"))
    add("in the legacy API", "--cudnn-api legacy").tuning.cudnn_api = CudnnChoice::kLegacy;
  for (const std::string& algorithm : conv_algorithm_names()) {
    if (!is_convolution(call.layer->op) || algorithm == launch.algorithm) continue;
    add("with " + algorithm, "--conv-algorithm " + algorithm).tuning.conv_algorithm = algorithm;
  }
  return all;
}

}  // namespace

void seek_remedies(Rerun& rerun, const Tuning& tuning, const Launch& launch,
                   const std::vector<std::vector<uint64_t>>& wrong_digests, Finding& finding) {
  const int runs = finding.verdict == Verdict::kUnstable ? 5 : 1;
  std::vector<std::string> right;
  std::vector<std::string> wrong;
  for (const Variation& variation : variations_of(rerun.call(), tuning, launch)) {
    try {
      bool is_right = true;
      for (int run = 0; run < runs && is_right; ++run) {
        is_right = rerun.run(variation.tuning, variation.permissions) != wrong_digests &&
                   rerun.judge().verdict == Verdict::kRounding;
      }
      if (!is_right) {
        wrong.push_back(variation.phrase);
      } else if (variation.option.empty()) {
        right.push_back(variation.phrase);
      } else {
        right.push_back(text("{} ({})", variation.phrase, variation.option));
        finding.remedies.push_back(variation.option);
      }
    } catch (const Unsupported&) {
      continue;  // What cannot be tried is not reported either way.
    } catch (const OutOfMemory&) {
      continue;
    }
  }
  rerun.restore();
  if (!right.empty()) finding.diagnosis.push_back(text("It is right {}.", join(right, ", or ")));
  if (!wrong.empty()) finding.diagnosis.push_back(text("It stays wrong {}.", join(wrong, ", ")));
}

}  // namespace firstdiff
