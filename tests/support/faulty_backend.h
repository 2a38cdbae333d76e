// A back end that lies over another and spoils one layer. It is never part of the program.
#pragma once

#include <set>
#include <string>

#include "kernels/core/backend.h"
#include "kernels/reference/context.h"

namespace firstdiff::testing {

struct Fault {
  std::string symptom;  ///< See FaultyBackend::run().
  std::string layer;
  int64_t number = 0;              ///< The position, batch item or call that the symptom concerns.
  std::vector<std::string> after;  ///< It shows only once these layers have run.
  std::vector<LibraryFile> libraries;  ///< Of a stack that the CPU stands in for.
};

/// It also runs the opaque call "test::halves", whose outputs are x / 2, x's signs, and scratch.
class FaultyBackend final : public Backend {
 public:
  FaultyBackend(Backend& beneath, Fault fault) : beneath_(beneath), fault_(std::move(fault)) {}

  Device& device() override { return beneath_.device(); }
  StackDescription describe() override;
  Launch run(const Call& call, const Tuning& tuning) override;
  void run_without_waits(int64_t layers, const std::function<void()>& work) override;

 private:
  Launch run_healthy(const Call& call, const Tuning& tuning);
  Launch run_in_tf32(const Call& call, const Tuning& tuning);
  void stop_if_asked() const;
  [[nodiscard]] std::function<bool(int64_t)> hit_positions(const Call& call);
  void spoil(const Call& call);

  Backend& beneath_;
  Fault fault_;
  std::set<std::string> seen_;  ///< The layers that have run.
  int64_t calls_ = 0;
  int64_t queued_ = -1;  ///< Layers since the last wait, or -1 if each is waited for.
};

}  // namespace firstdiff::testing
