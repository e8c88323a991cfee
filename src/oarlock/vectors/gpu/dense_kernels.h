// Kernel source: dense rows, end to end. A query's results start at a multiple of `stride`.
#pragma once

namespace oarlock::vectors {

/// `lanes` work-items share a row: a power of two, up to 256.
inline constexpr const char* kOneToMany = R"(
kernel(256) void one_to_many(const float query[], const float rows[], float results[], uint count,
                             uint dimension, uint lanes, float sign) {
  shared float firsts[256];
  shared float seconds[256];
  shared float owns_a[256];
  shared float owns_b[256];
  uint row = global_id() / lanes;
  uint lane = local_id() % lanes;
  uint start = min(row, count - 1u) * dimension;
  float first = 0.0f;
  float second = 0.0f;
  float own_a = 0.0f;
  float own_b = 0.0f;
  for (uint at = lane; at < dimension; at += 8u * lanes) {
    // All loads come first, so that they wait for memory together.
    float from_query[8];
    float from_row[8];
    unrolled(k, 8) {
      uint place = at + k * lanes;
      from_query[k] = place < dimension ? query[place] : 0.0f;
      from_row[k] = place < dimension ? rows[start + place] : 0.0f;
    }
    float part = 0.0f;
    float part_a = 0.0f;
    float part_b = 0.0f;
    unrolled(k, 8) {
      part = add_first(part, from_query[k], from_row[k]);
      second = add_second(second, from_query[k], from_row[k]);
      part_a = add_own(part_a, from_query[k]);
      part_b = add_own(part_b, from_row[k]);
    }
    first += part;
    own_a += part_a;
    own_b += part_b;
  }
  firsts[local_id()] = first;
  seconds[local_id()] = second;
  owns_a[local_id()] = own_a;
  owns_b[local_id()] = own_b;
  sync_group();
  if (lane == 0u && row < count) {
    for (uint other = local_id() + 1u; other < local_id() + lanes; ++other) {
      first += firsts[other];
      if (IS_JACCARD == 1) second += seconds[other];
      if (IS_COSINE + IS_HAMMING + IS_JACCARD == 1) {
        own_a += owns_a[other];
        own_b += owns_b[other];
      }
    }
    results[row] = quick_distance(first, second, own_a, own_b, sign);
  }
}
)";

/// Eight coordinates of a tile's rows pass through shared memory at a time, and each work-item
/// keeps SIDE by SIDE sums. L2 is a product about `centre`, which only L2 reads.
inline constexpr const char* kAllPairs = R"(
// Shared rows are 4 longer than the tile, which spreads a column over the banks.
#define PITCH (to_uint(TILE) + 4u)
// A work-item's rows and columns come in runs of 4, which are one load from shared memory.
#define spot(item, k) ((item) * 4u + (k) % 4u + (k) / 4u * 64u)

kernel(256) void all_pairs(const float queries[], const float rows[], const float centre[],
                           float results[], uint query_count, uint count, uint dimension,
                           uint stride, float sign) {
  shared float tile_a[8 * (TILE + 4)];
  shared float tile_b[8 * (TILE + 4)];
  uint query_tiles = (query_count + to_uint(TILE) - 1u) / to_uint(TILE);
  uint top = group_id() % query_tiles * to_uint(TILE);
  uint left = group_id() / query_tiles * to_uint(TILE);
  uint depth = local_id() % 8u;
  uint loaded_row = local_id() / 8u;
  uint down = local_id() / 16u;
  uint across = local_id() % 16u;

  float firsts[RESULTS];
  float seconds[RESULTS];
  float totals[RESULTS];
  unrolled(k, RESULTS) { firsts[k] = 0.0f; seconds[k] = 0.0f; totals[k] = 0.0f; }
  float own_a[LOADS];
  float own_b[LOADS];
  float next_a[LOADS];
  float next_b[LOADS];
  unrolled(k, LOADS) { own_a[k] = 0.0f; own_b[k] = 0.0f; next_a[k] = 0.0f; next_b[k] = 0.0f; }

  // Each turn fetches the next coordinates while it multiplies those of the turn before.
  for (uint start = 0u; start < dimension + 8u; start += 8u) {
    unrolled(k, LOADS) {
      tile_a[depth * PITCH + loaded_row + 32u * k] = next_a[k];
      tile_b[depth * PITCH + loaded_row + 32u * k] = next_b[k];
    }
    sync_group();
    uint at = min(start + depth, dimension - 1u);
    unrolled(k, LOADS) {
      next_a[k] = queries[min(top + loaded_row + 32u * k, query_count - 1u) * dimension + at];
      next_b[k] = rows[min(left + loaded_row + 32u * k, count - 1u) * dimension + at];
    }
    float offset = IS_L2 == 1 ? centre[at] : 0.0f;
    unrolled(layer, 8) {
      float from_a[SIDE];
      float from_b[SIDE];
      unrolled(k, SIDE) {
        from_a[k] = tile_a[layer * PITCH + spot(down, k)];
        from_b[k] = tile_b[layer * PITCH + spot(across, k)];
      }
      unrolled(i, SIDE) { unrolled(j, SIDE) { add_pair(i * to_uint(SIDE) + j, from_a[i], from_b[j]) } }
    }
    unrolled(k, LOADS) {
      next_a[k] = start + depth < dimension ? next_a[k] - offset : 0.0f;
      next_b[k] = start + depth < dimension ? next_b[k] - offset : 0.0f;
      own_a[k] = IS_L2 == 1 ? multiply_add(next_a[k], next_a[k], own_a[k]) : add_own(own_a[k], next_a[k]);
      own_b[k] = IS_L2 == 1 ? multiply_add(next_b[k], next_b[k], own_b[k]) : add_own(own_b[k], next_b[k]);
    }
#if TILE == 64
    // Sums restart now and then, which keeps their rounding small.
    if (start % 256u == 0u) {
      unrolled(k, RESULTS) { totals[k] += firsts[k]; firsts[k] = 0.0f; }
    }
#endif
    sync_group();
  }

  unrolled(k, LOADS) {
    tile_a[depth * PITCH + loaded_row + 32u * k] = own_a[k];
    tile_b[depth * PITCH + loaded_row + 32u * k] = own_b[k];
  }
  sync_group();
  if (local_id() < to_uint(TILE)) {
    unrolled(layer, 7) {
      tile_a[local_id()] += tile_a[(layer + 1u) * PITCH + local_id()];
      tile_b[local_id()] += tile_b[(layer + 1u) * PITCH + local_id()];
    }
  }
  sync_group();
  unrolled(i, SIDE) { unrolled(j, SIDE) {
    uint query = top + spot(down, i);
    uint row = left + spot(across, j);
    uint k = i * to_uint(SIDE) + j;
    float found = tile_distance(totals[k] + firsts[k], seconds[k], tile_a[spot(down, i)],
                                tile_b[spot(across, j)], sign);
    if (query < query_count && row < count) results[query * stride + row] = found;
  } }
}

#if IS_L2
#define add_pair(k, a, b) firsts[k] = multiply_add(a, b, firsts[k]);
#else
#define add_pair(k, a, b) firsts[k] = add_first(firsts[k], a, b); seconds[k] = add_second(seconds[k], a, b);
#endif

function float tile_distance(float first, float second, float own_a, float own_b, float sign) {
#if IS_L2
  // Rounding is a few units in the last place of the squares.
  first = (own_a + own_b) - 2.0f * first;
  if (is_finite(first) && first < 0.25f * (own_a + own_b)) return DOUBTFUL;
#endif
  return quick_distance(first, second, own_a, own_b, sign);
}

kernel(256) void sample_centre(const float rows[], float centre[], uint count, uint dimension) {
  if (global_id() >= dimension) return;
  uint samples = min(count, 32u);
  float mean = 0.0f;
  for (uint k = 0u; k < samples; ++k) {
    mean += rows[k * (count / samples) * dimension + global_id()] / to_float(samples);
  }
  centre[global_id()] = mean;
}
)";

/// With `kCarefulDistance` between them, these make `mend`. If `first_row` is not 0, the kernel
/// sets `faulty[0]` to that plus the row of a pair that is not finite.
inline constexpr const char* kMendStart = R"(
#define pair_at(k, STEP) if (k < dimension) { float a = queries[start_a + k]; float b = rows[start_b + k]; STEP }
#define two_pairs_at(k, STEP) pair_at(k, STEP) pair_at(k + 1u, STEP)
#define each_pair(STEP) for (uint at = 0u; at < dimension; at += 4u) { two_pairs_at(at, STEP) two_pairs_at(at + 2u, STEP) }

kernel(256) void mend(const float queries[], const float rows[], float results[], uint faulty[],
                      uint query_count, uint count, uint dimension, uint stride, float sign,
                      uint first_row) {
  uint query = global_id() / count;
  uint row = global_id() % count;
  if (query >= query_count) return;
  if (results[query * stride + row] != DOUBTFUL) return;
  uint start_a = query * dimension;
  uint start_b = row * dimension;
)";

inline constexpr const char* kMendEnd = R"(
  if (max(top_a, top_b) >= EXPONENT) {
    result = bits_float(max(top_a, top_b) | 0x00400000u);
    if (first_row != 0u) faulty[0] = first_row + row;
  }
  results[query * stride + row] = result;
}
)";

}  // namespace oarlock::vectors
