// Estimates from one bit for each coordinate (RaBitQ), 32 rows at a time (fast scan).
//
// A row x is coded relative to a centre c, by the signs s of r = x - c after a random rotation.
// Then v.r is close to factor * v.s, with factor = |r|^2 / |r|_1, and its error has a standard
// deviation of about kSignSpread * factor * |v|. With v = q - c that gives
//
//   gap(q, x) = gap(q, c) + bias - factor * q.s
//
// A block is a SignTerms and then 16 bytes for each group of four coordinates. Slot k has its four
// signs in byte 2 (k % 8) + k / 8 % 2, in the low half if k < 16. A query's table has q.s for the
// 16 patterns of each group, as bytes, so that one shuffle looks up 16 slots.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "oarlock/core/array.h"

namespace oarlock::vectors {

inline constexpr std::size_t kBlockSlots = 32;
/// `lowest` may read on to a multiple of so many gaps.
inline constexpr std::size_t kGapsInStep = 64;
/// The root of 1 - 2 / pi.
inline constexpr float kSignSpread = 0.6F;

struct SignTerms {
  std::array<float, kBlockSlots> bias;
  std::array<float, kBlockSlots> factor;
  /// What each slot stands for, or kNone. A file may hold anything here.
  std::array<Index, kBlockSlots> item;
};

constexpr std::size_t block_bytes(std::size_t width) { return sizeof(SignTerms) + 4 * width; }

inline const SignTerms& terms_of(const std::uint8_t* block) {
  return *reinterpret_cast<const SignTerms*>(block);
}

/// Empties every slot.
void clear_block(std::size_t width, std::uint8_t* block);

struct SignTable {
  Array<std::uint8_t> entries;
  /// q.s is the offset and this many times the sum of the entries.
  float step = 0;
  float offset = 0;
  /// The standard deviation of what rounding the entries adds to q.s.
  float noise = 0;
};

/// An edge from a centre to a row. All are rotated, and their width is a multiple of 64.
struct Edge {
  const float* centre;
  const float* row;
  /// Under the inner product, what undoes the centring. Otherwise null.
  const float* origin;
  std::size_t width;
};

struct SignKernels {
  void (*set_slot)(const Edge& edge, Index item, std::size_t slot, std::uint8_t* block);
  void (*make_table)(const float* query, std::size_t width, SignTable& table);
  /// Writes each slot's estimate less `margin` times its factor. Returns a bit for each that is
  /// not above the limit. An estimate that fails is written as minus infinity. Meanwhile it asks
  /// memory for the `next` block.
  std::uint32_t (*estimate)(const SignTable& table, const std::uint8_t* block,
                            const std::uint8_t* next, float centre_gap, float margin, float limit,
                            float* gaps);
  /// A place with the lowest of some gaps, which must not be NaN.
  std::size_t (*lowest)(const float* gaps, std::size_t count);
};

const SignKernels& sign_kernels();

}  // namespace oarlock::vectors
