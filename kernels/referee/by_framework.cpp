#include "kernels/referee/by_framework.h"

#include <algorithm>

#include "formats/names.h"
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

/// `results` are the float64 result and those from moved inputs.
std::vector<double> slacks_of(std::span<const ArrayPtr> results, double jitter, double multiple) {
  const std::vector<double> exact = read_values(*results[0]);
  std::vector<double> moved(exact.size());
  for (const ArrayPtr& other : results.subspan(1)) {
    const std::vector<double> values = read_values(*other);
    for (size_t i = 0; i < exact.size(); ++i) {
      const double change = magnitude(values[i] - exact[i]);
      if (is_nan(change) || change > moved[i]) moved[i] = is_finite(exact[i]) ? change : 0;
    }
  }
  const double shared = jitter * root_mean_square(exact) + root_mean_square(moved);
  for (size_t i = 0; i < exact.size(); ++i) {
    moved[i] = multiple * (jitter * magnitude(exact[i]) + moved[i] + shared) +
               format_of(DType::kFloat32).smallest_normal();
  }
  return moved;
}

class FrameworkTrial {
 public:
  FrameworkTrial(Device& device, const Call& call) : device_(device), call_(call) {}

  Finding judge_output(int64_t output, std::span<const ArrayPtr> results) {
    const View& view = call_.outputs[output];
    for (const ArrayPtr& result : results) {
      if (element_count(result->type().shape) != view.count() ||
          is_float(result->type().dtype) != is_float(view.dtype)) {
        return {.note = text("PyTorch's CPU gives {} for {}", type_text(result->type()),
                             type_text(type_of(view)))};
      }
    }
    Finding finding =
        is_float(view.dtype) ? judge_floats(view, results) : judge_integers(view, *results[0]);
    for (JudgedElement& element : finding.first_failures) element.place.output = output;
    if (finding.worst) finding.worst->place.output = output;
    if (finding.first_nonfinite) finding.first_nonfinite->output = output;
    finding.evidence.clear();
    return finding;
  }

 private:
  Finding judge_floats(const View& view, std::span<const ArrayPtr> results) {
    const double jitter = jitter_for(call_);
    const double multiple = jitter > 0x1p-20 ? 4 : 128;
    const double roundoff =
        format_of(view.dtype == DType::kFloat64 ? view.dtype : DType::kFloat32).roundoff();
    std::vector<double> slacks = slacks_of(results, jitter, multiple);
    allow_for_formula(view, *results[0], roundoff, slacks);
    Finding finding = hold(view, *results[0], slacks);
    if (!is_failure(finding.verdict)) return finding;
    if (accumulates(call_)) {
      Finding loose = hold(view, *results[0], slacks_of(results, jitter, 8 * multiple));
      loose.note = "its errors are as large as those of a running sum in 16 bits";
      if (!is_failure(loose.verdict)) return loose;
    }
    // A formula such as 1 + erf(x) is accurate relative to its operands, not to a tiny result.
    const double floor = 32 * roundoff * largest_input();
    for (double& slack : slacks) slack += floor;
    if (is_failure(hold(view, *results[0], slacks).verdict)) return finding;
    return {.note =
                "it is off by more than its results allow, but cancellation could explain that"};
  }

  /// Errors that moving the inputs does not show.
  void allow_for_formula(const View& view, const Array& exact, double roundoff,
                         std::vector<double>& slacks) {
    const std::string& name = call_.layer->call;
    if (call_.inputs.empty() || !call_.inputs.front().present()) return;
    const View& x = call_.inputs.front();
    if (name.find("upsample_") != std::string::npos && name.find("nearest") == std::string::npos) {
      // Each axis has a coordinate that is off by a few roundoffs of its length, and the slope is
      // at most twice the largest value. A gradient adds several such terms.
      double lengths = 0;
      for (int axis = 2; axis < view.rank; ++axis)
        lengths += static_cast<double>(std::max(view.shape[axis], x.shape[axis]));
      double largest = 0;
      for (const double value : read_values(Packed(device_, x))) {
        if (is_finite(value)) largest = std::max(largest, magnitude(value));
      }
      const double terms =
          static_cast<double>(x.count()) / static_cast<double>(std::max<int64_t>(view.count(), 1));
      for (double& slack : slacks)
        slack += 8 * roundoff * lengths * largest * math::sqrt(std::max(terms, 1.0));
    } else if (name.find("euclidean_dist") != std::string::npos ||
               name.starts_with("aten::_cdist_forward")) {
      // The root of |a|^2 + |b|^2 - 2ab, which cancels for near points.
      const double error = 64 * roundoff * static_cast<double>(x.shape[std::max(x.rank - 1, 0)]) *
                           math::square(largest_input());
      const std::vector<double> distances = read_values(exact);
      for (size_t i = 0; i < slacks.size(); ++i)
        slacks[i] += math::min(math::sqrt(error), error / distances[i]);
    }
  }

  Finding judge_integers(const View& view, const Array& result) {
    if (result.type().dtype != view.dtype) return {.note = "PyTorch's CPU gives another dtype"};
    Finding finding = hold(view, result, std::vector<double>(static_cast<size_t>(view.count())));
    const bool may_be_positions = view.dtype == DType::kInt64 && largest_input() > 0;
    if (!is_failure(finding.verdict) || !may_be_positions) return finding;
    return {.note = "its integers differ from the CPU's, which ties among floats could explain"};
  }

  double largest_input() {
    double largest = 0;
    for (const View& input : call_.inputs) {
      if (input.present() && is_float(input.dtype))
        largest = std::max(largest, root_mean_square(read_values(Packed(device_, input))));
    }
    return largest;
  }

  Finding hold(const View& view, const Array& result, const std::vector<double>& slacks) {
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
    return judge(device_, call, Method::kDirect);
  }

  Device& device_;
  const Call& call_;
};

}  // namespace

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

Finding judge_by_framework(Device& device, const Call& call,
                           const std::vector<ArrayPtr>& references) {
  Finding finding{.verdict = Verdict::kIdentical};
  FrameworkTrial trial(device, call);
  std::span<const ArrayPtr> rest = references;
  for (int64_t output = 0; output < std::ssize(call.outputs); ++output) {
    if (call.layer->outputs[output].role == Role::kUndefined) continue;
    const size_t count = is_float(call.outputs[output].dtype) ? 3 : 1;
    if (rest.size() < count) fail("PyTorch sent too few results for layer '{}'", call.layer->name);
    merge_into(finding, trial.judge_output(output, rest.first(count)));
    rest = rest.subspan(count);
  }
  if (finding.verdict == Verdict::kIdentical) return {.note = "all its outputs are undefined"};
  if (finding.verdict == Verdict::kIncomplete) return finding;
  finding.note = text("judged by PyTorch's float64 on the CPU, with a generous allowance{}{}",
                      finding.note.empty() ? "" : "; ", finding.note);
  return finding;
}

}  // namespace firstdiff
