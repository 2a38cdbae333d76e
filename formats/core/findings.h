// What the referee concludes about one layer on one side.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace firstdiff {

/// In rising order of precedence: the overall verdict is the largest.
enum class Verdict { kIdentical, kRounding, kIncomplete, kPrecision, kWrong, kUnstable, kCrashed };
constexpr auto enum_names(Verdict /*tag*/) {
  return std::array{"identical", "rounding", "incomplete", "precision",
                    "wrong",     "unstable", "crashed"};
}
constexpr bool is_failure(Verdict verdict) { return verdict >= Verdict::kPrecision; }

/// One element of one of a layer's outputs.
struct Place {
  int64_t output = 0;    ///< A position in Layer::outputs.
  int64_t position = 0;  ///< Row-major.

  bool operator==(const Place&) const = default;
  bool operator<(const Place& other) const {
    return output != other.output ? output < other.output : position < other.position;
  }
};

/// An element with the referee's result for it, computed on the CPU.
struct JudgedElement {
  Place place;
  double value = 0;
  double reference = 0;
  double allowed = 0;  ///< The largest error that rounding explains.

  bool operator==(const JudgedElement&) const = default;
};

/// The elements of one operand that feed a failing element.
struct OperandExcerpt {
  int64_t operand = 0;           ///< A position in Layer::inputs, followed by Layer::outputs.
  std::vector<int64_t> offsets;  ///< In elements, from the operand's first, through its strides.
  std::vector<uint64_t> bits;    ///< One per offset, zero-extended.

  bool operator==(const OperandExcerpt&) const = default;
};

/// An operand's value, to show how a NaN or an infinity came about.
struct OperandValue {
  int64_t input = 0;  ///< A position in Layer::inputs.
  double value = 0;

  bool operator==(const OperandValue&) const = default;
};

/// A NaN or an infinity that a layer made, as opposed to one that it was asked for or passed on.
struct NewNonfinite {
  std::optional<Place> place;  ///< Empty if the layer's operands could not be kept.
  double value = 0;
  bool from_input = false;   ///< An operand had a NaN already, and the layer spread it.
  bool elementwise = false;  ///< `operands` are those of the element, and not the most extreme.
  std::vector<OperandValue> operands;

  bool operator==(const NewNonfinite&) const = default;
};

struct Finding {
  /// kRounding if the layer is right, and kIncomplete if it could not be judged.
  Verdict verdict = Verdict::kIncomplete;
  std::string note;        ///< Why it was not judged, or what else a reader must know.
  std::string precision;   ///< The lower precision that the errors show, such as "tf32".
  double noise_ratio = 0;  ///< The largest finite error, in multiples of the expected noise.
  int64_t elements = 0;    ///< How many were judged.
  int64_t failing = 0;     ///< How many are out of bounds.
  std::vector<JudgedElement> first_failures;  ///< In row-major order.
  std::optional<JudgedElement> worst;         ///< Among the failing ones.
  std::vector<OperandExcerpt> evidence;       ///< Enough to recompute first_failures.front().
  std::optional<Place> first_nonfinite;       ///< A NaN or an infinity, rightful or not.
  std::vector<std::string> diagnosis;         ///< Sentences on the shape of a failure.
  std::vector<std::string> remedies;          ///< Options with which the layer was right.

  bool operator==(const Finding&) const = default;
};

/// The note of a layer whose stored inputs may not be those that its kernel read.
constexpr const char* kOperandWasWritten =
    "one of its operands was written before it could be judged";

}  // namespace firstdiff
