#include "kernels/referee/judging/expected_piece.h"

#include "base/enum_names.h"
#include "kernels/core/views.h"
#include "kernels/cpu/upload.h"
#include "kernels/referee/judging/referee.h"

namespace firstdiff {
namespace {

Finding judge_against_expected(Device& device, const Layer& judged, const View& view,
                               const ExpectedPiece& piece) {
  std::vector<Buffer> buffers;
  const auto put = [&](const Array& array) {
    const std::vector<std::byte> bytes = read_bytes(array);
    std::byte* data = buffers.emplace_back(device.memory().allocate(std::ssize(bytes))).get();
    upload_verified(device, data, bytes);
    return contiguous_view(data, array.type());
  };
  const Layer layer{.name = judged.name,
                    .op = "within",
                    .attributes = {{"to", name_of(view.dtype)}},
                    .permissions = {.tolerance = judged.permissions.tolerance}};
  return judge(device, {&layer, {put(*piece.values), put(*piece.slack)}, {view}}, Method::kDirect);
}

}  // namespace

Finding judge_piece(Device& device, const Call& call, const ExpectedPiece& piece) {
  const View view = part_of(call.outputs.at(piece.output), piece.box);
  const TensorType& type = piece.values->type();
  if (type.shape != shape_of(view) ||
      (type.dtype != view.dtype && !(is_float(type.dtype) && is_float(view.dtype)))) {
    return {.note = text("its reference is {}, and its result {}", type_text(type),
                         type_text(type_of(view)))};
  }
  Finding finding = judge_against_expected(device, *call.layer, view, piece);
  finding.evidence.clear();
  if (!piece.note.empty()) finding.note = piece.note;
  if (!is_failure(finding.verdict) || call.layer->permissions.tolerance) return finding;
  if (!piece.doubt.empty()) return {.note = piece.doubt};
  if (!piece.precision.empty()) {
    finding.verdict = Verdict::kPrecision;
    finding.precision = piece.precision;
  }
  return finding;
}

}  // namespace firstdiff
