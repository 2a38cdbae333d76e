// The GPUs of the stand-in driver, and what may be wrong with one.
//
// FIRSTDIFF_STANDIN_GPUS       how many there are; by default 1
// FIRSTDIFF_STANDIN_MEGABYTES  the memory of each; by default 1024
// FIRSTDIFF_STANDIN_COMPUTE_MODE  as CUDA numbers them; unless it is 0, contexts are logged
// FIRSTDIFF_STANDIN_CARD       the one that has the defect; by default 0
// FIRSTDIFF_STANDIN_DEFECT     upload, download, inner_copy: those of 1 MB or more lose a word
//                              peer_zeros, peer_junk, peer_nothing: what its direct copies deliver
//                              stuck_bit: bit 5 of a byte in the middle of its memory is always 1
//                              integer, fp32, fp64, tensor: that unit of multiprocessor 2 errs
//                              idle: multiprocessor 2 gets no work
//                              no_ptx, hang, lost: its kernels do not load, return, or start
//                              no_compiler, no_machine_code: it refuses PTX, or all but PTX
//                              ecc, worn: NVML counts an uncorrected error, or corrected ones
#pragma once

#include <string_view>

#include "tests/standins/strict/strict.h"

namespace standin {

constexpr int kMultiprocessors = 4;
constexpr int kHost = -1;
constexpr int kCudaInvalidValue = 1;
constexpr int kCudaInvalidContext = 201;

inline int card_count() {
  return std::getenv("FIRSTDIFF_STANDIN_GPUS") != nullptr ? setting("FIRSTDIFF_STANDIN_GPUS") : 1;
}

inline bool has_defect(int card, std::string_view defect) {
  const char* chosen = std::getenv("FIRSTDIFF_STANDIN_DEFECT");
  return chosen != nullptr && chosen == defect && card == setting("FIRSTDIFF_STANDIN_CARD");
}

/// That of the calling thread's context, or kHost without one.
int current_card();

/// The card that has all of these bytes in one allocation, or else kHost.
int card_holding(const void* data, size_t bytes);

/// After every write to a card's memory.
void let_bits_stick();

}  // namespace standin
