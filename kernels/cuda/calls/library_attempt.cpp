#include "kernels/cuda/calls/library_attempt.h"

#include <algorithm>

#include "base/text.h"
#include "formats/core/tensor.h"
#include "kernels/reference/element_verdict.h"
#include "kernels/run/evaluate.h"
#include "kernels/shapes/catalog.h"

namespace firstdiff::cuda {
namespace {

constexpr uint32_t kPlainAlignment = 16;  // What vector loads and tensor cores ask for.

bool is_plain(const View& view) {
  return is_packed(view, Layout::kRowMajor) && alignment_of(view.data) >= kPlainAlignment;
}

Launch try_library(LibraryOp op, Session& session, const Call& call, const Tuning& tuning) {
  bool plain = false;
  bool has_emptied_cache = false;
  for (;;) {
    LibraryAttempt attempt(session, call, tuning, plain);
    try {
      return attempt.finish(op(attempt));
    } catch (const Unsupported&) {
      if (attempt.wrote_in_place() || std::exchange(plain, true)) throw;
    } catch (const LibraryOutOfMemory& error) {
      if (attempt.wrote_in_place() || std::exchange(has_emptied_cache, true) ||
          !session.gpu().empty_cache()) {
        fail<OutOfMemory>("{}; {}", error.what(), session.gpu().memory_text());
      }
    }
  }
}

}  // namespace

void LibraryAttempt::substitute(const std::string& phrase) { add_once(substitutions_, phrase); }

View LibraryAttempt::temporary(const View& like, Layout layout) {
  View view = packed(like, layout);
  const int64_t count = element_count({view.shape.data(), static_cast<size_t>(view.rank)});
  buffers_.push_back(session_.gpu().allocate(count * size_of(view.dtype)));
  view.data = buffers_.back().get();
  // The marker reveals any element that the library leaves unwritten.
  session_.gpu().fill(view.data, kMarkerByte, count * size_of(view.dtype));
  return view;
}

View LibraryAttempt::copy_of(const View& view, Layout layout) {
  const View copy = temporary(view, layout);
  session_.device().assign(copy, view);
  return copy;
}

void LibraryAttempt::fill(const View& view, double value) {
  const Buffer cell = session_.gpu().allocate(sizeof value);
  session_.gpu().upload(cell.get(), std::as_bytes(std::span(&value, 1)));
  session_.device().assign(view, {cell.get(), DType::kFloat64, view.rank, view.shape, {}});
}

bool LibraryAttempt::keeps(const View& view, bool usable) const {
  return usable && (!plain_ || is_plain(view));
}

View LibraryAttempt::input(const View& view, bool usable, Layout layout, const char* name) {
  if (keeps(view, usable)) return view;
  substitute(text("packed copy of {}", name));
  return copy_of(view, layout);
}

View LibraryAttempt::output(const View& view, bool usable, Layout layout) {
  if (keeps(view, usable)) {
    in_place_ |= overwrites_input(view);
    return view;
  }
  substitute("output through a temporary");
  return staged_.emplace_back(view, temporary(view, layout)).second;
}

bool LibraryAttempt::overwrites_input(const View& view) const {
  return std::ranges::any_of(call_.inputs, [&](const View& input) { return overlap(input, view); });
}

Launch LibraryAttempt::finish(Launch launch) {
  for (const auto& [output, staged] : staged_) session_.device().assign(output, staged);
  if (!substitutions_.empty()) launch.settings["substituted"] = join(substitutions_, ", ");
  return launch;
}

Launch run_in_library(LibraryOp op, Session& session, const Call& call, const Tuning& tuning) {
  try {
    const auto is_empty = [](const View& view) { return view.present() && view.count() == 0; };
    if (!is_float(call.outputs.at(0).dtype)) fail<Inexpressible>("integers");
    if (std::ranges::any_of(call.inputs, is_empty) || is_empty(call.outputs[0])) {
      fail<Inexpressible>("an empty tensor");
    }
    return try_library(op, session, call, tuning);
  } catch (const Inexpressible& lack) {
    if (!tuning.conv_algorithm.empty() && is_convolution(call.layer->op)) {
      fail<Unsupported>("algorithm {} cannot be used: cuDNN does not take {}",
                        tuning.conv_algorithm, lack.what());
    }
    Launch launch = evaluate(session.device(), call);
    launch.settings["substituted"] = text("own kernel, for {}", lack.what());
    return launch;
  }
}

}  // namespace firstdiff::cuda
