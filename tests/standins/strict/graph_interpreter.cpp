// Runs the operations of a graph one by one, in float64, rounding each result to its tensor's
// dtype.
#include <algorithm>

#include "tests/standins/strict/cudnn_graph.h"

namespace standin::dnn {
namespace {

Array array_of(const Node* tensor) {
  const std::vector<double>& shape = tensor->numbers.at(902);
  Array array{tensor->number(901), static_cast<int>(shape.size())};
  std::copy(shape.begin(), shape.end(), array.shape.begin());
  std::copy_n(tensor->numbers.at(903).begin(), shape.size(), array.strides.begin());
  return array;
}

/// An axis that is shorter in `to` is broadcast, or shared by neighbouring heads.
Index projected(Index index, const Array& from, const Array& to) {
  for (int axis = 0; axis < from.rank; ++axis)
    index[axis] = index[axis] * to.shape[axis] / from.shape[axis];
  return index;
}

double apply(int mode, double x, double b, double condition) {
  switch (mode) {
    case 0: return x + b;
    case 1: return x * b;
    case 6: return x / b;
    case 9: return x - b;
    case 13: return __builtin_exp(x);
    case 15: return __builtin_log(x);
    case 21: return x;
    case 303: return x >= b ? 1 : 0;
    case 304: return x < b ? 1 : 0;
    case 400: return x != 0 && b != 0 ? 1 : 0;
    case 601: return condition != 0 ? x : b;
    default: return broken(__func__, "a known mode", 0);
  }
}

class Interpreter {
 public:
  Interpreter(const Node& bindings, Math math) : math_(math) {
    const std::vector<double>& ids = bindings.numbers.at(1000);
    for (size_t i = 0; i < ids.size(); ++i)
      addresses_[static_cast<int>(ids[i])] = bindings.pointers.at(1001).at(i);
  }

  int run(const Node& operation) {
    switch (operation.kind) {
      case kForward: return convolution(operation, 700, 2);
      case kDataGradient: return convolution(operation, 706, 0);
      case kFilterGradient: return convolution(operation, 712, 1);
      case kPointwise: return pointwise(operation);
      case kProduct: return product(operation);
      case kReduction: return reduction(operation);
      case kReshape: return reshape(operation);
      default: return broken(__func__, "a known operation", bad_param());
    }
  }

 private:
  struct Values {
    Array array;
    std::vector<double> by_offset;

    [[nodiscard]] double at(const Index& index) const { return by_offset.at(array.offset(index)); }
    [[nodiscard]] double seen_from(const Array& other, const Index& index) const {
      return at(projected(index, other, array));
    }
  };

  static Values room_for(const Node* tensor) {
    const Array array = array_of(tensor);
    Index last = array.shape;
    for (int& size : last) --size;
    return {array, std::vector<double>(array.offset(last) + 1)};
  }

  void* address(const Node* tensor) const {
    void* data = addresses_.at(tensor->number(906));
    const bool is_by_value = tensor->number(908) != 0;
    if (!is_by_value && reinterpret_cast<uintptr_t>(data) % tensor->number(900) != 0)
      broken(__func__, "the alignment that was promised", 0);
    return data;
  }

  /// A virtual tensor that no earlier operation wrote has no address, and that ends the process.
  const Values& read(const Node* tensor) {
    if (values_.contains(tensor)) return values_.at(tensor);
    Values values = room_for(tensor);
    for_each(values.array.shape, [&](const Index& at) {
      values.by_offset[values.array.offset(at)] = values.array.read(address(tensor), at);
    });
    return values_[tensor] = values;
  }

  template <class Element>
  int write(const Node* tensor, const Element& element) {
    Values values = room_for(tensor);
    const DType dtype = values.array.dtype();
    void* data = tensor->number(907) != 0 ? nullptr : address(tensor);
    for_each(values.array.shape, [&](const Index& at) {
      const double value = decode(dtype, encode(dtype, element(values.array, at)));
      values.by_offset[values.array.offset(at)] = value;
      if (data != nullptr) store_result(data, dtype, values.array.offset(at), value);
    });
    values_[tensor] = values;
    return 0;
  }

  int pointwise(const Node& operation) {
    const Node& how = *operation.part(750);
    return write(operation.part(753), [&](const Array& y, const Index& at) {
      const auto operand = [&](int attribute) {
        const Node* tensor = operation.part(attribute);
        return tensor != nullptr ? read(tensor).seen_from(y, at) : 0;
      };
      if (how.number(0) == 501) return static_cast<double>(at.at(how.number(9)));
      return apply(how.number(0), operand(751), operand(752), operand(758));
    });
  }

  int product(const Node& operation) {
    const Values& a = read(operation.part(1520));
    const Values& b = read(operation.part(1521));
    const Array c = array_of(operation.part(1522));
    STANDIN_REQUIRE(a.array.shape[2] == c.shape[2] && b.array.shape[3] == c.shape[3] &&
                        a.array.shape[3] == b.array.shape[2],
                    bad_param());
    return write(operation.part(1522), [&](const Array& y, const Index& at) {
      const auto within = [&](int attribute, int place) {
        const Node* extent = operation.part(attribute);
        return extent == nullptr || place < read(extent).at({at[0]});
      };
      Index in_a = projected(at, y, a.array);
      Index in_b = projected(at, y, b.array);
      double sum = 0;
      for (int i = 0; i < a.array.shape[3] && within(1527, i); ++i) {
        in_a[3] = in_b[2] = i;
        sum += a.at(in_a) * b.at(in_b);
      }
      return within(1525, at[2]) && within(1526, at[3]) ? sum : 0;
    });
  }

  int reduction(const Node& operation) {
    const bool is_maximum = operation.part(1612)->number(1600) == 3;
    const Values& x = read(operation.part(1610));
    Values totals = room_for(operation.part(1611));
    if (is_maximum) totals.by_offset.assign(totals.by_offset.size(), -firstdiff::kInfinity);
    for_each(x.array.shape, [&](const Index& at) {
      double& total = totals.by_offset[totals.array.offset(projected(at, x.array, totals.array))];
      total = is_maximum ? std::max(total, x.at(at)) : total + x.at(at);
    });
    return write(operation.part(1611),
                 [&](const Array& /*y*/, const Index& at) { return totals.at(at); });
  }

  int reshape(const Node& operation) {
    const Values& x = read(operation.part(2200));
    return write(operation.part(2201),
                 [&](const Array& y, const Index& at) { return x.by_offset.at(y.offset(at)); });
  }

  int convolution(const Node& operation, int first, int target) {
    const Node& window = *operation.part(first + 2);
    const std::array tensors{operation.part(first + 4), operation.part(first + 3),
                             operation.part(first + 5)};
    const Tensor x{{}, array_of(tensors[0])};
    const Filter w{{}, array_of(tensors[1])};
    const Tensor y{{}, array_of(tensors[2])};
    STANDIN_REQUIRE(window.number(101) == 1 && window.numbers.at(104) == window.numbers.at(105),
                    bad_param());
    Convolution how{{}, {window.number(106)}, window.number(100), x.shape[1] / w.shape[1], math_};
    std::copy_n(window.numbers.at(102).begin(), how.axes, how.dilations.begin() + 2);
    std::copy_n(window.numbers.at(103).begin(), how.axes, how.steps.begin() + 2);
    std::copy_n(window.numbers.at(105).begin(), how.axes, how.pads.begin() + 2);
    std::array<double, 2> factors{};
    for (int i = 0; i < 2; ++i) {
      store(&factors.at(i), x.type == kDouble ? DType::kFloat64 : DType::kFloat32, 0,
            operation.numbers.at(first + i).at(0));
    }
    return convolve("cudnnBackendExecute", x, w, how, y, target,
                    {address(tensors[0]), address(tensors[1]), address(tensors[2])}, factors.data(),
                    &factors[1]);
  }

  Math math_;
  std::map<int, void*> addresses_;
  std::map<const Node*, Values> values_;
};

}  // namespace

int interpret(const Node& graph, const Node& bindings, Math math) {
  Interpreter interpreter(bindings, math);
  for (void* operation : graph.pointers.at(801)) {
    if (const int status = interpreter.run(*static_cast<Node*>(operation))) return status;
  }
  return 0;
}

}  // namespace standin::dnn
