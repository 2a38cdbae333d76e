#include "kernels/referee/by_framework.h"

#include <algorithm>

#include "formats/names.h"
#include "formats/parallel.h"
#include "kernels/packed.h"
#include "kernels/referee/referee.h"
#include "kernels/upload.h"
#include "kernels/views.h"

namespace firstdiff {
namespace {

/// Of the finite values.
double root_mean_square(const std::vector<double>& values) {
  double squares = 0;
  double count = 0;
  for (const double value : values) {
    if (!is_finite(value * value)) continue;
    squares += value * value;
    ++count;
  }
  return count > 0 ? math::sqrt(squares / count) : 0;
}

bool has_half_floats(const Call& call) {
  const auto is_half = [](const View& view) {
    return view.present() && is_float(view.dtype) && size_of(view.dtype) == 2;
  };
  return std::any_of(call.inputs.begin(), call.inputs.end(), is_half) ||
         std::any_of(call.outputs.begin(), call.outputs.end(), is_half);
}

/// Stock kernels of these kinds add into their 16-bit output.
bool accumulates(const Call& call) {
  if (call.layer->permissions.fp16_accumulation && has_half_floats(call)) return true;
  const std::array words{"backward",     "scatter", "index_add", "index_put",
                         "index_reduce", "cumsum",  "col2im",    "embedding_bag"};
  return has_half_floats(call) && std::any_of(words.begin(), words.end(), [&](const char* word) {
           return call.layer->call.find(word) != std::string::npos;
         });
}

double multiple_for(double jitter) { return jitter > 0x1p-20 ? 4 : 128; }

std::vector<double> slacks_of(const ReferencePiece& piece, double jitter, double multiple) {
  const std::span<const ArrayPtr> results = piece.results;
  const std::vector<double> exact = read_values(*results[0]);
  std::vector<double> moved(exact.size());
  for (const ArrayPtr& other : results.subspan(1)) {
    const std::vector<double> values = read_values(*other);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double change = magnitude(values[i] - exact[i]);
      if (is_nan(change) || change > moved[i]) moved[i] = is_finite(exact[i]) ? change : 0;
    }
  }
  const double shared =
      jitter * (piece.rms ? *piece.rms : root_mean_square(exact)) + root_mean_square(moved);
  for (size_t i = 0; i < exact.size(); ++i) {
    moved[i] = multiple * (jitter * magnitude(exact[i]) + moved[i] + shared) +
               format_of(DType::kFloat32).smallest_normal();
  }
  return moved;
}

}  // namespace

Finding FrameworkTrial::judge(const ReferencePiece& piece) {
  const View view = part_of(call_.outputs.at(piece.output), piece.box);
  if (piece.results.size() != (is_float(view.dtype) ? 3 : 1))
    fail("PyTorch sent {} results for layer '{}'", piece.results.size(), call_.layer->name);
  for (const ArrayPtr& result : piece.results) {
    if (element_count(result->type().shape) != view.count() ||
        is_float(result->type().dtype) != is_float(view.dtype)) {
      return {.note = text("PyTorch's CPU gives {} for {}", type_text(result->type()),
                           type_text(type_of(view)))};
    }
  }
  Finding finding =
      is_float(view.dtype) ? judge_floats(view, piece) : judge_integers(view, *piece.results[0]);
  if (is_failure(finding.verdict) && may_have_flushed())
    return {.note = "it differs on subnormal numbers, which a kernel may take for zero or not"};
  finding.evidence.clear();
  return finding;
}

Finding FrameworkTrial::judge_floats(const View& view, const ReferencePiece& piece) {
  const Array& exact = *piece.results[0];
  const double jitter = jitter_for(call_);
  const double multiple = multiple_for(jitter);
  const double roundoff =
      format_of(view.dtype == DType::kFloat64 ? view.dtype : DType::kFloat32).roundoff();
  std::vector<double> slacks = slacks_of(piece, jitter, multiple);
  allow_for_formula(piece, roundoff, slacks);
  Finding finding = hold(view, exact, slacks);
  if (!is_failure(finding.verdict)) return finding;
  if (accumulates(call_)) {
    Finding loose = hold(view, exact, slacks_of(piece, jitter, 8 * multiple));
    loose.note = "its errors are as large as those of a running sum in 16 bits";
    if (!is_failure(loose.verdict)) return loose;
  }
  // A formula such as 1 + erf(x) is accurate relative to its operands, not to a tiny result.
  const double floor = 32 * roundoff * largest_input();
  for (double& slack : slacks) slack += floor;
  if (is_failure(hold(view, exact, slacks).verdict)) return finding;
  return {.note = "it is off by more than its results allow, but cancellation could explain that"};
}

// Errors that moving the inputs does not show.
void FrameworkTrial::allow_for_formula(const ReferencePiece& piece, double roundoff,
                                       std::vector<double>& slacks) {
  const std::string& name = call_.layer->call;
  if (call_.inputs.empty() || !call_.inputs.front().present()) return;
  const View& x = call_.inputs.front();
  const View& y = call_.outputs[piece.output];
  if (name.find("upsample_") != std::string::npos && name.find("nearest") == std::string::npos) {
    // Each axis has a coordinate that is off by a few roundoffs of its length, and the slope is
    // at most twice the largest value. A gradient adds several such terms.
    double lengths = 0;
    for (int axis = 2; axis < y.rank; ++axis)
      lengths += static_cast<double>(std::max(y.shape[axis], x.shape[axis]));
    const double largest = magnitudes_of(0).largest;
    const double terms =
        static_cast<double>(x.count()) / static_cast<double>(std::max<int64_t>(y.count(), 1));
    for (double& slack : slacks)
      slack += 8 * roundoff * lengths * largest * math::sqrt(std::max(terms, 1.0));
  } else if (name.find("euclidean_dist") != std::string::npos ||
             name.starts_with("aten::_cdist_forward")) {
    // The root of |a|^2 + |b|^2 - 2ab, which cancels for near points.
    const double error = 64 * roundoff * static_cast<double>(x.shape[std::max(x.rank - 1, 0)]) *
                         math::square(largest_input());
    const std::vector<double> distances = read_values(*piece.results[0]);
    for (size_t i = 0; i < slacks.size(); ++i)
      slacks[i] += math::min(math::sqrt(error), error / distances[i]);
  }
}

Finding FrameworkTrial::judge_integers(const View& view, const Array& result) {
  if (result.type().dtype != view.dtype) return {.note = "PyTorch's CPU gives another dtype"};
  Finding finding = hold(view, result, std::vector<double>(static_cast<size_t>(view.count())));
  if (!is_failure(finding.verdict)) return finding;
  const bool may_be_positions = view.dtype == DType::kInt64 && largest_input() > 0;
  if (!may_be_positions) return finding;
  return {.note = "its integers differ from the CPU's, which ties among floats could explain"};
}

// Of the finite values, which are read a chunk at a time.
const FrameworkTrial::Magnitudes& FrameworkTrial::magnitudes_of(size_t input) {
  if (magnitudes_.contains(input)) return magnitudes_[input];
  struct Sums {
    double squares = 0;
    double count = 0;
    double largest = 0;
    bool has_subnormals = false;
  };
  const Packed values(device_, call_.inputs[input]);
  const DType dtype = values.type().dtype;
  const double smallest =
      format_of(dtype == DType::kFloat64 ? dtype : DType::kFloat32).smallest_normal();
  std::vector<Sums> chunks(static_cast<size_t>(chunk_count(values.bytes())));
  parallel_for(std::ssize(chunks), [&](int64_t chunk, int /*slot*/) {
    const int64_t start = chunk * kChunkBytes;
    std::vector<std::byte> bytes(
        static_cast<size_t>(std::min(kChunkBytes, values.bytes() - start)));
    values.read(start, bytes);
    Sums sums;
    for (int64_t i = 0; i < std::ssize(bytes) / size_of(dtype); ++i) {
      const double value = decode(dtype, load_bits(bytes.data(), dtype, i));
      if (is_finite(value)) sums.largest = std::max(sums.largest, magnitude(value));
      sums.has_subnormals |= value != 0 && magnitude(value) < smallest;
      if (!is_finite(value * value)) continue;
      sums.squares += value * value;
      ++sums.count;
    }
    chunks[chunk] = sums;
  });
  Sums all;
  for (const Sums& sums : chunks) {
    all = {all.squares + sums.squares, all.count + sums.count, std::max(all.largest, sums.largest),
           all.has_subnormals || sums.has_subnormals};
  }
  return magnitudes_[input] = {all.count > 0 ? math::sqrt(all.squares / all.count) : 0, all.largest,
                               all.has_subnormals};
}

bool FrameworkTrial::may_have_flushed() {
  for (size_t i = 0; call_.layer->permissions.flush_denormal && i < call_.inputs.size(); ++i) {
    const View& input = call_.inputs[i];
    if (input.present() && is_float(input.dtype) && magnitudes_of(i).has_subnormals) return true;
  }
  return false;
}

double FrameworkTrial::largest_input() {
  double largest = 0;
  for (size_t i = 0; i < call_.inputs.size(); ++i) {
    if (call_.inputs[i].present() && is_float(call_.inputs[i].dtype))
      largest = std::max(largest, magnitudes_of(i).rms);
  }
  return largest;
}

Finding FrameworkTrial::hold(const View& view, const Array& result,
                             const std::vector<double>& slacks) {
  std::vector<Buffer> buffers;
  const auto put = [&](DType dtype, std::span<const std::byte> bytes) {
    std::byte* data = buffers.emplace_back(device_.memory().allocate(std::ssize(bytes))).get();
    upload_verified(device_, data, bytes);
    return contiguous_view(data, {dtype, shape_of(view)});
  };
  const Layer layer{.name = call_.layer->name,
                    .op = "within",
                    .attributes = {{"to", name_of(view.dtype)}},
                    .permissions = {.tolerance = call_.layer->permissions.tolerance}};
  const Call call{&layer,
                  {put(result.type().dtype, read_bytes(result)),
                   put(DType::kFloat64, std::as_bytes(std::span(slacks)))},
                  {view}};
  return firstdiff::judge(device_, call, Method::kDirect);
}

double jitter_for(const Call& call) {
  int digits = 53;
  for (const auto* views : {&call.inputs, &call.outputs}) {
    for (const View& view : *views) {
      if (view.present() && is_float(view.dtype))
        digits = std::min(digits, format_of(view.dtype).digits);
    }
  }
  if (call.layer->permissions.bf16 && digits == 24) digits = format_of(DType::kBFloat16).digits;
  if (call.layer->permissions.tf32 && digits == 24) digits = tf32_format().digits;
  return power_of_two(1 - digits);
}

double least_allowance_for(const Call& call) {
  if (call.layer->permissions.tolerance) return 0;
  const double jitter = jitter_for(call);
  return multiple_for(jitter) * jitter;
}

}  // namespace firstdiff
