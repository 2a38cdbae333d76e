#include "compare/replay/difference_picture.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"

namespace firstdiff {
namespace {

constexpr int kLowestOctave = -1074;
constexpr int kOctaveCount = 1024 - kLowestOctave;

/// One thread's share of the picture.
class PartialDifference {
 public:
  explicit PartialDifference(const Grid& grid)
      : grid_(grid),
        picture_{std::vector<int64_t>(grid.cells()), std::vector<double>(grid.cells()),
                 kLowestOctave, std::vector<int64_t>(kOctaveCount)} {}

  void add_piece(const Array& a, const Array& b, int64_t start, int64_t size) {
    const std::array dtypes{a.type().dtype, b.type().dtype};
    for (size_t side = 0; side < 2; ++side) {
      bytes_[side].resize(static_cast<size_t>(size * size_of(dtypes[side])));
      (side == 0 ? a : b).read(start * size_of(dtypes[side]), bytes_[side]);
    }
    for (int64_t i = 0; i < size; ++i) {
      const uint64_t bits_a = load_bits(bytes_[0].data(), dtypes[0], i);
      const uint64_t bits_b = load_bits(bytes_[1].data(), dtypes[1], i);
      if (dtypes[0] == dtypes[1] && bits_a == bits_b) continue;
      const double x = decode(dtypes[0], bits_a);
      const double y = decode(dtypes[1], bits_b);
      if (dtypes[0] != dtypes[1] && (x == y || (is_nan(x) && is_nan(y)))) continue;
      add(grid_.cell_of(start + i), magnitude(x - y));
    }
  }

  void merge_into(DifferencePicture& total) const {
    for (size_t cell = 0; cell < total.differing.size(); ++cell) {
      total.differing[cell] += picture_.differing[cell];
      total.largest[cell] = std::max(total.largest[cell], picture_.largest[cell]);
    }
    for (int i = 0; i < kOctaveCount; ++i) total.octaves[i] += picture_.octaves[i];
    total.nonfinite += picture_.nonfinite;
  }

  [[nodiscard]] const DifferencePicture& picture() const { return picture_; }

 private:
  void add(int64_t cell, double gap) {
    ++picture_.differing[cell];
    picture_.largest[cell] = std::max(picture_.largest[cell], is_nan(gap) ? kInfinity : gap);
    if (!is_finite(gap)) {
      ++picture_.nonfinite;
    } else if (gap > 0) {  // The two zeros differ in their bits alone.
      ++picture_.octaves[std::ilogb(gap) - kLowestOctave];
    }
  }

  Grid grid_;
  DifferencePicture picture_;
  std::array<std::vector<std::byte>, 2> bytes_;
};

}  // namespace

DifferencePicture picture_difference(const OutputPair& pair, const Grid& grid) {
  const KnownValues& a = pair.capture;
  const KnownValues& b = pair.replay;
  const int64_t count = element_count(a.type.shape);
  const int64_t piece = kChunkBytes / std::min(size_of(a.type.dtype), size_of(b.type.dtype));
  std::vector partials(static_cast<size_t>(thread_count()), PartialDifference(grid));
  parallel_for(math::divide_up(count, piece), [&](int64_t index, int slot) {
    if (a.type == b.type && a.digests[index] == b.digests[index]) return;
    partials[slot].add_piece(*a.all, *b.all, index * piece, std::min(piece, count - index * piece));
  });
  DifferencePicture total = partials.front().picture();
  for (size_t i = 1; i < partials.size(); ++i) partials[i].merge_into(total);

  std::vector<int64_t>& octaves = total.octaves;
  while (!octaves.empty() && octaves.back() == 0) octaves.pop_back();
  const auto first = std::ranges::find_if(octaves, [](int64_t n) { return n > 0; });
  total.lowest_octave += first - octaves.begin();
  octaves.erase(octaves.begin(), first);
  return total;
}

}  // namespace firstdiff
