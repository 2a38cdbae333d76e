// The numbers of cuDNN's graph API. None has changed since the release that brought it.
#pragma once

#include <compare>

namespace firstdiff::cuda::graph {

/// The kind of a descriptor.
enum class Kind {
  kPointwise = 0,
  kConvolution = 1,
  kEngine = 2,
  kConfiguration = 3,
  kHeuristic = 4,
  kPlan = 5,
  kKnob = 7,
  kForwardOperation = 10,
  kFilterGradientOperation = 11,
  kDataGradientOperation = 12,
  kPointwiseOperation = 13,
  kGraph = 15,
  kBindings = 16,
  kTensor = 17,
  kProduct = 18,
  kProductOperation = 19,
  kReduction = 21,
  kReductionOperation = 22,
  kReshapeOperation = 31,
};

/// The type of an attribute's values. From kDataType on they are all C enums.
enum class Type {
  kHandle = 0,
  kBool = 2,
  kInt64 = 3,
  kFloat = 4,
  kDouble = 5,
  kPointer = 6,
  kDescriptor = 15,
  kDataType = 1,
  kConvolutionMode = 7,
  kHeuristicMode = 8,
  kKnobType = 9,
  kNote = 11,
  kPointwiseMode = 14,
  kReductionMode = 18,
};

struct Field {
  int name;
  Type type;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the implied comparison with 0.
  auto operator<=>(const Field&) const = default;
};

constexpr Field kPointwiseMode{0, Type::kPointwiseMode};
constexpr Field kPointwiseCompute{1, Type::kDataType};
constexpr Field kPointwiseAxis{9, Type::kInt64};
constexpr Field kPointwiseOf{750, Type::kDescriptor};
constexpr Field kPointwiseX{751, Type::kDescriptor};
constexpr Field kPointwiseB{752, Type::kDescriptor};
constexpr Field kPointwiseY{753, Type::kDescriptor};
constexpr Field kPointwiseCondition{758, Type::kDescriptor};

constexpr Field kConvolutionCompute{100, Type::kDataType};
constexpr Field kConvolutionMode{101, Type::kConvolutionMode};
constexpr Field kConvolutionDilations{102, Type::kInt64};
constexpr Field kConvolutionStrides{103, Type::kInt64};
constexpr Field kConvolutionPadsAfter{104, Type::kInt64};
constexpr Field kConvolutionPadsBefore{105, Type::kInt64};
constexpr Field kConvolutionAxes{106, Type::kInt64};

/// Each direction has six attributes in a row: alpha, beta, the convolution, and then w, x and y by
/// their roles going forward.
constexpr int kForwardFields = 700;
constexpr int kDataGradientFields = 706;
constexpr int kFilterGradientFields = 712;

constexpr Field kTensorAlignment{900, Type::kInt64};
constexpr Field kTensorType{901, Type::kDataType};
constexpr Field kTensorShape{902, Type::kInt64};
constexpr Field kTensorStrides{903, Type::kInt64};
constexpr Field kTensorId{906, Type::kInt64};
constexpr Field kTensorIsVirtual{907, Type::kBool};
constexpr Field kTensorIsByValue{908, Type::kBool};

constexpr Field kProductCompute{1500, Type::kDataType};
constexpr Field kProductA{1520, Type::kDescriptor};
constexpr Field kProductB{1521, Type::kDescriptor};
constexpr Field kProductC{1522, Type::kDescriptor};
constexpr Field kProductOf{1523, Type::kDescriptor};
constexpr Field kProductRows{1525, Type::kDescriptor};
constexpr Field kProductColumns{1526, Type::kDescriptor};
constexpr Field kProductDepth{1527, Type::kDescriptor};

constexpr Field kReductionMode{1600, Type::kReductionMode};
constexpr Field kReductionCompute{1601, Type::kDataType};
constexpr Field kReductionX{1610, Type::kDescriptor};
constexpr Field kReductionY{1611, Type::kDescriptor};
constexpr Field kReductionOf{1612, Type::kDescriptor};

constexpr Field kReshapeX{2200, Type::kDescriptor};
constexpr Field kReshapeY{2201, Type::kDescriptor};

constexpr Field kGraphHandle{800, Type::kHandle};
constexpr Field kGraphOperations{801, Type::kDescriptor};
constexpr Field kHeuristicMode{200, Type::kHeuristicMode};
constexpr Field kHeuristicGraph{201, Type::kDescriptor};
constexpr Field kHeuristicResults{202, Type::kDescriptor};
constexpr Field kConfigurationEngine{300, Type::kDescriptor};
constexpr Field kConfigurationKnobs{302, Type::kDescriptor};
constexpr Field kKnobType{600, Type::kKnobType};
constexpr Field kKnobValue{601, Type::kInt64};
constexpr Field kEngineNumber{1301, Type::kInt64};
constexpr Field kEngineNotes{1303, Type::kNote};
constexpr Field kPlanHandle{400, Type::kHandle};
constexpr Field kPlanConfiguration{401, Type::kDescriptor};
constexpr Field kPlanWorkspace{402, Type::kInt64};
constexpr Field kBindingIds{1000, Type::kInt64};
constexpr Field kBindingAddresses{1001, Type::kPointer};
constexpr Field kBindingWorkspace{1003, Type::kPointer};

constexpr int kInt32 = 4;
constexpr int kBoolean = 11;

constexpr int kInstantHeuristic = 0;
constexpr int kFallbackHeuristic = 2;  ///< From cuDNN 8.4 on.

enum class Pointwise {
  kAdd = 0,
  kMultiply = 1,
  kDivide = 6,
  kSubtract = 9,
  kExp = 13,
  kLog = 15,
  kCopy = 21,
  kAtLeast = 303,
  kLess = 304,
  kAnd = 400,
  kIndex = 501,
  kSelect = 601,
};

enum class Reduction { kSum = 0, kMaximum = 3 };

/// What an engine says of its arithmetic.
enum class Note {
  kTensorCores = 0,
  kNarrowsInputs = 1,
  kNarrowSums = 2,
  kFft = 3,
  kNondeterministic = 4,
  kWinograd = 5,
};

}  // namespace firstdiff::cuda::graph
