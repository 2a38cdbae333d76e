// The hash of tensor chunks. Bundles store it, so it can never change. Also compiled as GPU code.
#pragma once

#include <cstdint>

namespace firstdiff {

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

/// The SplitMix64 finaliser: a bijection in which every input bit affects every output bit.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30U) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27U) * 0x94D049BB133111EB;
  return x ^ x >> 31U;
}

/// A chunk's digest is the sum, modulo 2^64, of this over its little-endian 8-byte words, the last
/// padded with zeros. A sum can be taken in any order, and a change within one word always shows.
constexpr uint64_t digest_term(uint64_t word, int64_t index) {
  return mix(word + (static_cast<uint64_t>(index) + 1) * kGoldenRatio);
}

/// Word `index` of `bytes` bytes at any alignment.
inline uint64_t word_at(const void* data, int64_t bytes, int64_t index) {
  uint64_t word = 0;
  for (int64_t at = index * 8; at < bytes && at < index * 8 + 8; ++at) {
    word |= uint64_t{static_cast<const uint8_t*>(data)[at]} << static_cast<unsigned>(at % 8 * 8);
  }
  return word;
}

}  // namespace firstdiff
