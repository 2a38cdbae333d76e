// What the host passes to our GPU kernels. Also compiled as GPU code.
#pragma once

#include "formats/core/recipe.h"
#include "kernels/core/nonfinite.h"
#include "kernels/reference/difference.h"

namespace firstdiff {

constexpr int kBlockThreads = 256;

/// A product's tile: each thread of a block holds 8 rows by 4 columns.
constexpr int kTileRows = 128;
constexpr int kTileColumns = 64;

constexpr int kWarpThreads = 32;

/// Blocks that share the digest of one chunk.
constexpr int kBlocksPerChunk = 8;

/// The positions, rows of a table or tiles that one launch works on.
struct Batch {
  int64_t first = 0;
  int64_t count = 0;
};

/// The elements that a product's sums leave in doubt, for `judge` to take with a thread for each.
/// A thread of a tile would take its 32 in turn, and hold up its whole warp for each.
struct DoubtfulElements {
  int64_t* positions = nullptr;
  int64_t room = 0;
};

struct JudgingResults {
  ErrorStatistics statistics;
  int64_t doubtful = 0;  ///< Those that found no room were judged at once.
};

/// Each kernel takes a pointer to one of the following in GPU memory.
struct OpArguments {
  Context context;
  const void* reference = nullptr;
  int32_t stage = -1;
  uint32_t* failures = nullptr;
  Batch batch;
  DoubtfulElements doubtful;
  JudgingResults results;
};

struct DigestArguments {
  const void* data = nullptr;
  int64_t bytes = 0;
  int64_t chunk_bytes = 0;
  uint64_t* digests = nullptr;  ///< They must be zero at the start.
};

/// One view of a `summarize` launch. Its results must be zero at the start.
struct SummaryJob {
  Operand view;
  int64_t first_block = 0;  ///< It has kBlocksPerChunk blocks for each chunk.
  uint64_t* digests = nullptr;
  uint64_t* kinds = nullptr;
  void* sample = nullptr;  ///< Null if none is wanted.
};

struct SummaryArguments {
  const SummaryJob* jobs = nullptr;
  int64_t count = 0;
  int64_t chunk_bytes = 0;
};

struct PairArguments {
  Operand a;
  Operand b;
  Recipe recipe;
  Difference* blocks = nullptr;  ///< One result per block.
};

}  // namespace firstdiff
