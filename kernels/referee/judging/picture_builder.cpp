#include "kernels/referee/judging/picture_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "kernels/shapes/catalog.h"

namespace firstdiff {
namespace {

constexpr int64_t kMostRows = 32;
constexpr int64_t kMostColumns = 64;
constexpr int64_t kRatingEffort = int64_t{1} << 24;  // It takes a fraction of a second.
constexpr int64_t kMostRated = int64_t{1} << 15;

/// A prime. Multiples of it, modulo a count of fewer things, visit each once, in a scattered order.
constexpr int64_t kScatter = 2654435761;

/// The position of a cell's element number `turn`, in a scattered order; empty past the last.
std::optional<int64_t> element_in_cell(const Grid& grid, int64_t cell, int64_t turn) {
  const int64_t top = cell / grid.columns() * grid.cell_height;
  const int64_t left = cell % grid.columns() * grid.cell_width;
  const int64_t width = std::min(grid.cell_width, grid.width - left);
  const int64_t size = std::min(grid.cell_height, grid.height - top) * width;
  if (turn >= size) return std::nullopt;
  const int64_t inner = (turn + cell) * kScatter % size;
  return (top + inner / width) * grid.width + left + inner % width;
}

}  // namespace

Grid grid_for(const Shape& shape) {
  std::vector<int64_t> long_axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1) long_axes.push_back(axis);
  }
  // Batch and channels run down, and space across, as far as the shape has them.
  Grid grid;
  if (long_axes.size() > 1) {
    grid.split = std::clamp<int64_t>(2, long_axes.front() + 1, long_axes.back());
  }
  grid.height = element_count(std::span(shape).first(grid.split));
  grid.width = element_count(std::span(shape).subspan(grid.split));
  grid.cell_height = std::max<int64_t>(math::divide_up(grid.height, kMostRows), 1);
  grid.cell_width = std::max<int64_t>(math::divide_up(grid.width, kMostColumns), 1);
  return grid;
}

bool can_picture_errors(const Layer& layer) { return is_known_op(layer.op) && !is_reused(layer); }

ErrorPictureBuilder::ErrorPictureBuilder(Device& device, const Call& whole, Method method,
                                         int64_t output)
    : device_(device), call_(own_operands(whole)), output_(static_cast<int>(output)) {
  plans_.push_back(plan_of(call_));
  while (!plans_.back().parts.empty()) {
    const Part& part = plans_.back().parts.at(output_);
    call_ = part.call(call_.outputs.at(output_));
    output_ = 0;
    if (method != Method::kUnknown && !is_convolution(part.layer.op)) method = Method::kDirect;
    plans_.push_back(plan_of(call_));
  }
  bounds_ = applied_bounds_for(device_, plans_.back(), call_, output_, method);
  recomputer_.emplace(device_.memory(), plans_.back(), call_);
}

RatedElement ErrorPictureBuilder::rate(int64_t position) {
  if (position >= count()) throw UnconfirmedScan();
  const auto [element, right, emulated, doubtful] =
      recomputer_->at({output_, position}, bounds_.arithmetic);
  const double ratio = magnitude(element.value - element.reference) / element.allowed;
  if (right) return {element, is_finite(ratio) ? std::min(ratio, 1.0) : 0};
  return {element, is_nan(ratio) ? kInfinity : std::max(ratio, 1.001)};
}

int64_t ErrorPictureBuilder::worst_position() const {
  const Extremes& extremes = bounds_.statistics.extremes;
  const uint64_t rank = extremes.failing > 0 ? extremes.worst_failing : extremes.noisiest;
  return rank == 0 ? 0 : ranked_position(rank);
}

std::vector<int64_t> ErrorPictureBuilder::map_failures(const Grid& grid,
                                                       std::vector<int64_t>& failing) {
  constexpr int64_t kPiece = int64_t{1} << 18;
  std::vector<int64_t> firsts;
  if (bounds_.statistics.extremes.failing == 0) return firsts;
  const int64_t words = math::divide_up(count(), 32);
  const Buffer bitmap = device_.memory().allocate(words * 4);
  device_.memory().fill(bitmap.get(), 0, words * 4);
  scan_output(device_, plans_.back(), call_, output_, bounds_.arithmetic,
              reinterpret_cast<uint32_t*>(bitmap.get()), true);
  std::vector<uint32_t> piece;
  for (int64_t start = 0; start < words; start += kPiece) {
    piece.resize(static_cast<size_t>(std::min(kPiece, words - start)));
    device_.memory().download(std::as_writable_bytes(std::span(piece)), bitmap.get() + start * 4);
    for (int64_t i = 0; i < std::ssize(piece); ++i) {
      for (uint32_t word = piece[i]; word != 0; word &= word - 1) {
        const int64_t position = (start + i) * 32 + std::countr_zero(word);
        if (position >= count()) throw UnconfirmedScan();
        if (failing[grid.cell_of(position)]++ == 0) firsts.push_back(position);
      }
    }
  }
  return firsts;
}

ErrorPicture ErrorPictureBuilder::picture(const Grid& grid, std::span<const int64_t> positions) {
  const int64_t cells = grid.cells();
  const auto& histogram = bounds_.statistics.histogram;
  ErrorPicture picture{.failing = std::vector<int64_t>(cells),
                       .ratios = std::vector<double>(cells, -1),
                       .histogram = {histogram.begin(), histogram.end()}};
  std::set<int64_t> seen;
  const auto add = [&](int64_t position) {
    const RatedElement rated = rate(position);
    const int64_t cell = grid.cell_of(position);
    picture.ratios[cell] = std::max(picture.ratios[cell], rated.ratio);
    seen.insert(position);
    return rated;
  };
  const auto spent = [&] {
    return recomputer_->effort() > kRatingEffort || std::ssize(seen) >= kMostRated;
  };

  const std::vector<int64_t> firsts = map_failures(grid, picture.failing);
  for (const int64_t position : positions) picture.elements.push_back(add(position));
  add(worst_position());
  for (int64_t i = 0; i < std::ssize(firsts) && !spent(); ++i) {
    // As for a verdict, an element that the scan rejects must fail on the CPU too.
    if (add(firsts[i * kScatter % std::ssize(firsts)]).ratio <= 1) throw UnconfirmedScan();
  }
  for (int64_t turn = 0; turn < grid.cell_height * grid.cell_width && !spent(); ++turn) {
    for (int64_t i = 0; i < cells && !spent(); ++i) {
      if (const auto position = element_in_cell(grid, i * kScatter % cells, turn)) add(*position);
    }
  }
  picture.rated = std::ssize(seen);
  return picture;
}

}  // namespace firstdiff
