// Einstein summation of two operands, which can always be written as a batched matrix product.
#include "kernels/shapes/op.h"
#ifndef __CUDA_ARCH__
#include <algorithm>
#include <cctype>
#include <map>
#endif

namespace firstdiff::ops::einsum {

/// Offsets or strides in the two operands, and row-major ones in the result.
struct Triple {
  int64_t left = 0;
  int64_t right = 0;
  int64_t result = 0;
};

/// Several labels, indexed together by one row-major position.
struct Labels {
  int32_t count = 0;
  int64_t size = 1;
  Dims shape{};
  std::array<Triple, kViewRank> strides{};

  [[nodiscard]] Triple at(int64_t position) const {
    Triple offsets;
    for (int i = count - 1; i >= 0; --i) {
      const int64_t index = i == 0 ? position : position % shape[i];
      offsets.left += index * strides[i].left;
      offsets.right += index * strides[i].right;
      offsets.result += index * strides[i].result;
      if (i > 0) position /= shape[i];
    }
    return offsets;
  }
};

struct Reference {
  static constexpr const char* kModule = "einsum";
  static constexpr int kLeft = 0;
  static constexpr int kRight = 1;

  ProductSize size;
  Labels kept;  ///< The result's labels, which are divided among the next three.
  Labels batches;
  Labels rows;
  Labels columns;
  Labels summed;

  [[nodiscard]] int64_t row(const Context& /*context*/, int64_t batch, int64_t m) const {
    return batches.at(batch).left + rows.at(m).left;
  }
  [[nodiscard]] Cursor column(const Context& /*context*/, int64_t batch, int64_t n) const {
    return {batches.at(batch).right + columns.at(n).right, {}};
  }
  [[nodiscard]] Step step(const Context& /*context*/, int64_t k) const {
    const Triple offsets = summed.at(k);
    return {offsets.left, offsets.right, {}};
  }
  static int64_t locate(const Cursor& cursor, const Step& step) {
    return cursor.offset + step.right;
  }
  [[nodiscard]] int64_t position(int64_t batch, int64_t m, int64_t n) const {
    return batches.at(batch).result + rows.at(m).result + columns.at(n).result;
  }
  static Estimate finish(const Context& context, int64_t /*position*/, const Sum& sum) {
    return sum.estimate(context.arithmetic);
  }

  [[nodiscard]] Estimate element(const Context& context, int64_t position) const {
    const Triple start = kept.at(position);
    return finish(context, position, sum_of(context.arithmetic, [&](const auto& visit) {
                    for (int64_t k = 0; k < size.depth; ++k) {
                      const Triple offsets = summed.at(k);
                      visit(factor(context, context.input(0), start.left + offsets.left) *
                            factor(context, context.input(1), start.right + offsets.right));
                    }
                  }));
  }
};

#ifndef __CUDA_ARCH__
namespace {

/// A term with one character for each axis. Those of "..." are digits, counted from the last, so
/// that they broadcast.
std::string spelled_out(const Signature& signature, std::string term, int64_t dotted) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    signature.reject("a term of 'equation' may have only letters and one '...'");
  }
  for (int64_t i = 0; dots != std::string::npos && i < dotted; ++i) {
    term.insert(dots, 1, static_cast<char>('0' + i));
  }
  return term;
}

struct Equation {
  std::array<std::string, 2> operands;
  std::string result;
};

Equation read_equation(Signature& signature) {
  std::string typed = signature.word("equation");
  std::erase(typed, ' ');
  const size_t arrow = typed.find("->");
  const std::string left = typed.substr(0, arrow);
  const size_t comma = left.find(',');
  if (comma == std::string::npos) signature.reject("'equation' needs a term for each operand");
  Equation equation{{left.substr(0, comma), left.substr(comma + 1)}};
  int64_t most_dotted = 0;
  for (int i = 0; std::string & term : equation.operands) {
    const int rank = signature.rank(i++);
    const int64_t dotted = rank - std::ssize(spelled_out(signature, term, 0));
    term = spelled_out(signature, term, dotted);
    if (std::ssize(term) != rank) signature.reject("'{}' does not suit operand {}", typed, i - 1);
    most_dotted = std::max(most_dotted, dotted);
  }
  const std::string all = equation.operands[0] + equation.operands[1];
  std::string implied = "...";
  for (const char label : std::set<char>(all.begin(), all.end())) {
    if (label > '9' && std::ranges::count(all, label) == 1) implied += label;
  }
  equation.result = spelled_out(
      signature, arrow == std::string::npos ? implied : typed.substr(arrow + 2), most_dotted);
  return equation;
}

struct Label {
  int64_t size = 1;
  Triple strides;
};

/// A label that an operand repeats walks along its diagonal. A size of 1 broadcasts.
std::map<char, Label> labels_of(const Signature& signature, const Equation& equation) {
  std::map<char, Label> labels;
  for (int i = 0; const std::string& term : equation.operands) {
    const View& view = signature.input(i);
    for (size_t axis = 0; axis < term.size(); ++axis) {
      Label& label = labels[term[axis]];
      const int64_t size = view.shape[axis];
      if (size != view.shape[term.find(term[axis])] ||
          (size != 1 && label.size != 1 && label.size != size)) {
        signature.reject("axis {} of operand {} differs in size from another with its label", axis,
                         i);
      }
      if (size == 1) continue;
      label.size = size;
      (i == 0 ? label.strides.left : label.strides.right) += view.strides[axis];
    }
    ++i;
  }
  return labels;
}

Plan plan(Signature& signature) {
  signature.expect_inputs(2, 2);
  const Equation equation = read_equation(signature);
  std::map<char, Label> labels = labels_of(signature, equation);
  const auto add = [&](Labels& to, const Label& label) {
    if (to.count == kViewRank) signature.reject("it keeps or sums more than {} axes", kViewRank);
    to.shape[to.count] = label.size;
    to.strides[to.count++] = label.strides;
    to.size = element_count(Shape{to.size, label.size});
  };
  Shape shape;
  for (const char name : equation.result) {
    if (!labels.contains(name) || std::ranges::count(equation.result, name) > 1) {
      signature.reject("the result's label '{}' is repeated, or belongs to no operand", name);
    }
    shape.push_back(labels[name].size);
  }
  Reference reference;
  for (auto rest = shape.begin(); const char name : equation.result) {
    Label label = labels.extract(name).mapped();
    label.strides.result = element_count(Shape(++rest, shape.end()));
    add(reference.kept, label);
    add(label.strides.right == 0  ? reference.rows
        : label.strides.left == 0 ? reference.columns
                                  : reference.batches,
        label);
  }
  for (const auto& [name, label] : labels) add(reference.summed, label);
  reference.size = {reference.batches.size, reference.rows.size, reference.columns.size,
                    reference.summed.size};
  return {reference, signature.float_dtype(), shape};
}

}  // namespace

std::vector<OpDefinition> definitions() { return {{"einsum", plan}}; }
#endif

}  // namespace firstdiff::ops::einsum
