#include "formats/core/overflow.h"

#include <algorithm>
#include <cmath>

#include "base/enum_names.h"
#include "base/error.h"
#include "formats/core/array_search.h"
#include "formats/core/element.h"

namespace firstdiff {
namespace {

std::vector<double> extremes_of(const Recipe& recipe, int64_t count) {
  constexpr double kDeviations = 6;
  const double a = recipe.a;
  const double b = recipe.b;
  switch (recipe.distribution) {
    case Distribution::kConstant: return {a};
    case Distribution::kUniform: return {a, std::nextafter(b, a)};
    case Distribution::kNormal: return {a - kDeviations * b, a + kDeviations * b};
    case Distribution::kIntegers: return {a, b - 1};
    default: return {a, a + b * static_cast<double>(std::max<int64_t>(count - 1, 0))};
  }
}

}  // namespace

bool overflows(double value, DType dtype) {
  if (!is_finite(value) || dtype == DType::kBool) return false;
  const double held = decode(dtype, encode(dtype, value));
  return is_float(dtype) ? !is_finite(held) : magnitude(held - value) >= 1;
}

bool require_range(const Array& array, DType dtype, const std::string& name,
                   NegativeOverflow negative) {
  const DType from = array.type().dtype;
  if (!is_float(from) || !is_float(dtype)) return false;
  const double largest = format_of(dtype).largest();
  if (format_of(from).largest() <= largest) return false;
  bool allowed_one = false;
  const std::optional<int64_t> refused = find_element(array, [&](uint64_t bits) {
    const double value = decode(from, bits);
    if (magnitude(value) <= largest || !overflows(value, dtype)) return false;
    if (negative == NegativeOverflow::kRefused || value > 0) return true;
    allowed_one = true;
    return false;
  });
  if (refused) {
    fail("'{}' has {:.6g} at {}, which would become infinite in {}, whose largest value is {:.6g}",
         printable(name), read_value(array, *refused),
         index_text(coordinate(*refused, array.type().shape)), name_of(dtype), largest);
  }
  array.release();
  return allowed_one;
}

bool require_range(const Recipe& recipe, const TensorType& type, const std::string& name,
                   NegativeOverflow negative) {
  bool allowed_one = false;
  for (const double value : extremes_of(recipe, element_count(type.shape))) {
    if (!overflows(value, type.dtype)) continue;
    if (negative == NegativeOverflow::kRefused || value > 0)
      fail("'{}' is generated with values that reach {:.6g}, which {} cannot hold", printable(name),
           value, name_of(type.dtype));
    allowed_one = true;
  }
  return allowed_one;
}

}  // namespace firstdiff
