// One try at running a layer through a library, with the temporaries that it takes.
#pragma once

#include <string>
#include <vector>

#include "kernels/core/backend.h"
#include "kernels/cuda/calls/session.h"
#include "kernels/cuda/libraries/inexpressible.h"
#include "kernels/cuda/libraries/layout.h"

namespace firstdiff::cuda {

class LibraryAttempt {
 public:
  LibraryAttempt(Session& session, const Call& call, const Tuning& tuning, bool plain)
      : session_(session), call_(call), tuning_(tuning), plain_(plain) {}

  Session& session() { return session_; }
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] const Tuning& tuning() const { return tuning_; }
  [[nodiscard]] const Permissions& permissions() const { return call_.layer->permissions; }

  /// Whether the library refused the original operands, so that row-major, aligned ones are used.
  [[nodiscard]] bool plain() const { return plain_; }

  /// Records for the report how this run differs from the recorded case.
  void substitute(const std::string& phrase);

  /// Memory full of NaN with the view's shape and dtype. It lives as long as the attempt.
  View temporary(const View& like, Layout layout);
  View copy_of(const View& view, Layout layout);
  void fill(const View& view, double value);

  /// The operand itself if it is `usable` and suits this attempt, or else a packed copy.
  View input(const View& view, bool usable, Layout layout, const char* name);

  /// The output itself if it is `usable` and suits this attempt, or else a packed temporary that
  /// finish() copies to it.
  View output(const View& view, bool usable, Layout layout);

  /// Whether the view shares memory with an operand of the layer.
  [[nodiscard]] bool overwrites_input(const View& view) const;

  /// Whether work has been done in memory that an operand shares, so that it cannot be repeated.
  [[nodiscard]] bool wrote_in_place() const { return in_place_ && session_.runs() > runs_before_; }

  Launch finish(Launch launch);

 private:
  [[nodiscard]] bool keeps(const View& view, bool usable) const;

  Session& session_;
  const Call& call_;
  const Tuning& tuning_;
  bool plain_;
  bool in_place_ = false;
  int64_t runs_before_ = session_.runs();
  std::vector<Buffer> buffers_;
  std::vector<std::string> substitutions_;
  std::vector<std::pair<View, View>> staged_;  ///< Outputs, each with its temporary.
};

using LibraryOp = Launch (*)(LibraryAttempt& attempt);

/// Runs `op` on the operands as they lie; if the library refuses those, on plain copies; and if its
/// API cannot state the case at all, with firstdiff's own kernel. What the library refuses even on
/// plain operands is Unsupported.
Launch run_in_library(LibraryOp op, Session& session, const Call& call, const Tuning& tuning);

/// The factor of a library call, which is a double for float64 data and a float otherwise.
class Factor {
 public:
  Factor(double value, DType dtype)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(dtype == DType::kFloat64) {}

  [[nodiscard]] const void* get() const {
    return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_;
  }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

}  // namespace firstdiff::cuda
