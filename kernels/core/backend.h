// What runs the layers under test.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/core/recording.h"
#include "kernels/core/view.h"

namespace firstdiff {

class Device;

/// A layer with its operands in a device's memory. Its shape rule has already passed.
struct Call {
  const Layer* layer = nullptr;
  std::vector<View> inputs;
  std::vector<View> outputs;
};

/// The back end or its libraries cannot run this layer as it is. The layer is `incomplete`.
class Unsupported : public Error {
 public:
  using Error::Error;
};

enum class Arrangement { kRecorded, kContiguous, kChannelsLast };
constexpr auto enum_names(Arrangement /*tag*/) {
  return std::array{"recorded", "contiguous", "channels_last"};
}

/// kAuto uses the graph API wherever that has an engine.
enum class CudnnChoice { kAuto, kGraph, kLegacy };
constexpr auto enum_names(CudnnChoice /*tag*/) { return std::array{"auto", "graph", "legacy"}; }

/// The way that a `device_copy` takes. Only the search for remedies uses kReversed.
enum class CopyRoute { kDirect, kStaged, kReversed };
constexpr auto enum_names(CopyRoute /*tag*/) { return std::array{"direct", "staged", "reversed"}; }

/// Overrides of what the libraries would choose. A back end that cannot follow one for a layer
/// that it concerns throws Unsupported.
struct Tuning {
  std::string conv_algorithm;              ///< Empty: the library's first choice.
  std::optional<int64_t> workspace_bytes;  ///< A cap on scratch memory.
  /// Back ends ignore this: capture/run/arrangement.h copies the operands before they see them.
  Arrangement arrangement = Arrangement::kRecorded;
  CudnnChoice cudnn_api = CudnnChoice::kAuto;  ///< It applies to convolutions and attention.
  CopyRoute copies = CopyRoute::kDirect;

  bool operator==(const Tuning&) const = default;
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Where operands live, and where digests and the referee run.
  virtual Device& device() = 0;

  /// Runs the layer on the operands exactly as they lie, and waits for it. Throws Unsupported,
  /// OutOfMemory or DeviceFault.
  virtual Launch run(const Call& call, const Tuning& tuning) = 0;

  /// A finding on an opaque layer's outputs, if the back end has a referee of its own.
  virtual std::optional<Finding> judge_opaque(const Call& /*call*/) { return std::nullopt; }

  /// Calls `work`, which runs `layers` layers, and waits only at its end. Until then run() and the
  /// device just queue what they are asked for, in order. No other thread may use the device.
  virtual void run_without_waits(int64_t /*layers*/, const std::function<void()>& work) { work(); }

  /// The device and the libraries as they are mapped now. Some load late, so ask after the run.
  virtual StackDescription describe() = 0;
};

}  // namespace firstdiff
