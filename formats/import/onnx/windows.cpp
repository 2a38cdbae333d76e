// Convolution, pooling and resizing, whose automatic padding and sizes become explicit ones.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "formats/import/onnx/translators.h"

namespace firstdiff::from_onnx {
namespace {

// Keeps the padding arithmetic far from overflow.
constexpr int64_t kLargestWindowValue = int64_t{1} << 30;

Shape spatial_sizes(const Translation& node, size_t operand) {
  const Shape sizes = node.shape(operand);
  if (sizes.size() < 3 || sizes.size() != node.shape(0).size()) {
    node.reject(text("needs a batch, channels and spatial axes, but got {} for an input of {}",
                     shape_text(sizes), shape_text(node.shape(0))));
  }
  return {sizes.begin() + 2, sizes.end()};
}

Shape checked_per_axis(const Translation& node, const std::string& name, Shape values) {
  const size_t axes = spatial_sizes(node, 0).size();
  const int64_t least = name == "output_padding" || name == "output_shape" ? 0 : 1;
  if (values.size() != axes || std::ranges::min(values) < least ||
      std::ranges::max(values) > kLargestWindowValue) {
    node.reject(
        text("has {} {}, which does not suit {} spatial axes", name, index_text(values), axes));
  }
  return values;
}

Shape per_axis(const Translation& node, const std::string& name, int64_t fallback) {
  return checked_per_axis(node, name,
                          node.attribute(name, Shape(spatial_sizes(node, 0).size(), fallback)));
}

// How far the dilated kernel reaches along each axis.
Shape kernel_spans(const Translation& node, const Shape& kernel) {
  Shape spans = checked_per_axis(node, "kernel_shape", kernel);
  const Shape dilations = per_axis(node, "dilations", 1);
  for (size_t i = 0; i < spans.size(); ++i) spans[i] = (spans[i] - 1) * dilations[i] + 1;
  return spans;
}

Shape filter_kernel(const Translation& node, size_t weight) {
  Shape kernel = spatial_sizes(node, weight);
  if (const Shape stated = node.attribute("kernel_shape", kernel); stated != kernel) {
    node.reject(text("has kernel_shape {}, but its weight is {}", index_text(stated),
                     shape_text(node.shape(weight))));
  }
  return kernel;
}

// NOTSET, VALID, SAME_UPPER or SAME_LOWER.
std::string padding_mode(const Translation& node) {
  auto mode = node.attribute<std::string>("auto_pad", "");
  if (mode.empty() || mode == "NOTSET") return "NOTSET";
  const Shape pads = node.attribute("pads", Shape{});
  if (std::ranges::count(pads, 0) != std::ssize(pads)) {
    node.reject(text("has both auto_pad={} and pads {}", mode, index_text(pads)));
  }
  return mode;
}

// Shares each axis's padding between its ends. The odd one goes last only for SAME_UPPER.
void set_total_padding(Translation& node, const Shape& totals) {
  const bool upper = padding_mode(node) == "SAME_UPPER";
  Shape pads(2 * totals.size());
  for (size_t i = 0; i < totals.size(); ++i) {
    // A negative total lengthens the output, which runtimes do only at the end.
    const int64_t shared = std::max<int64_t>(totals[i], 0);
    pads[i] = upper ? shared / 2 : shared - shared / 2;
    pads[totals.size() + i] = totals[i] - pads[i];
  }
  node.set("pads", pads);
}

void resolve_auto_pad(Translation& node, const Shape& kernel) {
  const Shape spans = kernel_spans(node, kernel);
  if (!padding_mode(node).starts_with("SAME")) return;
  const Shape strides = per_axis(node, "strides", 1);
  Shape totals = spatial_sizes(node, 0);
  for (size_t i = 0; i < totals.size(); ++i) {
    const int64_t input = totals[i];
    const int64_t output = (input + strides[i] - 1) / strides[i];
    totals[i] = std::max<int64_t>((output - 1) * strides[i] + spans[i] - input, 0);
  }
  set_total_padding(node, totals);
}

int64_t checked_length(const Translation& node, double length) {
  if (!(length >= 0 && length < 0x1p53)) node.reject(text("would give a length of {}", length));
  return static_cast<int64_t>(length);
}

std::vector<double> resize_scales(Translation& node, size_t operand) {
  if (!node.has(operand)) return node.attribute("scales", std::vector<double>{});
  return read_values(*node.values(operand, "scales"));
}

// Before opset 11 there was one coordinate rule, and nearest rounded towards the denser grid.
void set_early_resize_modes(Translation& node, const std::vector<double>& scales) {
  node.set("coordinates", "asymmetric");
  if (node.attribute<std::string>("mode", "nearest") != "nearest") return;
  const bool shrinks = std::ranges::min(scales) < 1;
  if (shrinks && std::ranges::max(scales) > 1) {
    node.reject("shrinks one axis and grows another, which needs opset 11 or later");
  }
  node.set("nearest_mode", shrinks ? "ceil" : "floor");
}

void resize_by_scales(Translation& node, const std::vector<size_t>& axes,
                      const std::vector<double>& given) {
  Shape sizes = node.shape(0);
  std::vector<double> scales(sizes.size(), 1);
  for (size_t i = 0; const size_t axis : axes) {
    scales[axis] = given[i++];
    // Runtimes multiply in float32, where 10 x 0.7 is 7 and not just below it.
    const float length = static_cast<float>(sizes[axis]) * static_cast<float>(scales[axis]);
    if (scales[axis] != 1) sizes[axis] = checked_length(node, length);
  }
  node.set("sizes", sizes);
  node.set("scales", scales);
  if (node.opset() < 11) set_early_resize_modes(node, scales);
}

void resize_to_sizes(Translation& node, const std::vector<size_t>& axes, const Shape& given) {
  const auto policy = node.attribute<std::string>("keep_aspect_ratio_policy", "stretch");
  Shape sizes = node.shape(0);
  if (policy == "stretch") {
    for (size_t i = 0; const size_t axis : axes) sizes[axis] = given[i++];
  } else {
    std::vector<double> ratios;
    for (size_t i = 0; i < axes.size(); ++i) {
      ratios.push_back(static_cast<double>(given[i]) / static_cast<double>(sizes[axes[i]]));
    }
    const double scale =
        policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
    std::vector<double> scales(sizes.size(), 1);
    for (const size_t axis : axes) {
      scales[axis] = scale;
      sizes[axis] = checked_length(node, std::round(scale * static_cast<double>(sizes[axis])));
    }
    node.set("scales", scales);
  }
  node.set("sizes", sizes);
}

void set_crop_region(Translation& node, const std::vector<size_t>& axes) {
  const std::vector<double> given = read_values(*node.values(1, "roi"));
  if (given.size() != 2 * axes.size()) {
    node.reject(text("has a roi of {} numbers, but needs {}", given.size(), 2 * axes.size()));
  }
  const size_t rank = node.shape(0).size();
  std::vector<double> roi(rank, 0);
  roi.resize(2 * rank, 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    roi[axes[i]] = given[i];
    roi[rank + axes[i]] = given[axes.size() + i];
  }
  node.set("roi", roi);
  node.set("extrapolation_value", node.attribute("extrapolation_value", 0.0));
}

}  // namespace

void pad_convolution(Translation& node, size_t weight) {
  resolve_auto_pad(node, filter_kernel(node, weight));
}

void conv(Translation& node) { pad_convolution(node, 1); }

void conv_transpose(Translation& node) {
  const Shape spans = kernel_spans(node, filter_kernel(node, 1));
  Shape wanted = node.attribute("output_shape", Shape{});
  if (!padding_mode(node).starts_with("SAME") && wanted.empty()) return;
  const Shape input = checked_per_axis(node, "an input of", spatial_sizes(node, 0));
  const Shape strides = per_axis(node, "strides", 1);
  Shape totals = per_axis(node, "output_padding", 0);
  // Some exporters include the batch and the channels.
  if (wanted.size() == input.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) checked_per_axis(node, "output_shape", wanted);
  for (size_t i = 0; i < totals.size(); ++i) {
    const int64_t output = wanted.empty() ? input[i] * strides[i] : wanted[i];
    totals[i] += strides[i] * (input[i] - 1) + spans[i] - output;
  }
  set_total_padding(node, totals);
}

void average_pool(Translation& node) {
  resolve_auto_pad(node, node.required<Shape>("kernel_shape"));
  // With auto_pad, ONNX's two formulas for the size agree with rounding down.
  if (padding_mode(node) != "NOTSET") node.set("ceil_mode", int64_t{0});
}

void max_pool(Translation& node) {
  average_pool(node);
  if (!node.drop_unused_outputs()) return;
  node.set("indices", int64_t{1});
  if (node.integer("storage_order", 0) != 0) node.set("column_major", int64_t{1});
}

void resize(Translation& node) {
  node.keep_operands({0});
  // From opset 11 on, operand 1 is the region, which only tf_crop_and_resize reads.
  node.ignore(1);
  Shape all(node.shape(0).size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<size_t> axes = node.axes(node.attribute("axes", all), all.size());
  const std::vector<double> scales = resize_scales(node, node.opset() < 11 ? 1 : 2);
  const Shape sizes = node.has(3) ? node.integers(3, "sizes") : Shape{};
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size()) {
    node.reject(text("needs either {0} scales or {0} sizes, but has {1} and {2}", axes.size(),
                     scales.size(), sizes.size()));
  }
  if (node.attribute<std::string>("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    set_crop_region(node, axes);
  }
  if (sizes.empty()) {
    resize_by_scales(node, axes, scales);
  } else {
    resize_to_sizes(node, axes, sizes);
  }
}

}  // namespace firstdiff::from_onnx
