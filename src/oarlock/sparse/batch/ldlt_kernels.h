// The kernels of BatchLdlt. BatchPlan describes the tables.
#pragma once

namespace oarlock::sparse {

inline constexpr const char* kBatchFrontMacros = R"(
#define front_word(front, k) entry(tables, (front) * FRONT_WORDS + k)
#define pivots_of(front) front_word(front, 0)
#define below_of(front) front_word(front, 1)
#define width_of(front) front_word(front, 2)
#define height_of(front) front_word(front, 3)
#define panel_of(front) front_word(front, 4)
#define contribution_of(front) front_word(front, 5)
#define slots_of(front) front_word(front, 6)
#define rows_of(front) front_word(front, 7)
#define values_of(front) front_word(front, 8)
#define children_of(front) front_word(front, 9)
#define child_count_of(front) front_word(front, 10)

// Reads this work-item's record, which has so many words.
#define take_work(words) \
  int work = first + words * to_int(item); \
  int front = entry(tables, work); \
  int row = entry(tables, work + 1); \
  int width = width_of(front); \
  int size = width + height_of(front); \
  int panel = panel_of(front);

#define load_panel(z, i, j) load(z, panels, panel_entries, panel + (i) * width + (j))
#define store_panel(z, i, j) store(z, panels, panel_entries, panel + (i) * width + (j))

function int in_triangle(int i, int j) { return i * (i + 1) / 2 + j; }
)";

inline constexpr const char* kBatchFactorKernels = R"(
// Sums a tile from the matrix and the children, and subtracts the finished columns on its left.
batched void update_tiles(const int tables[], int first, const float values[], int value_count,
                          float panels[], int panel_entries, const float received[],
                          float passed_on[], int contribution_entries) {
  take_work(3)
  int column = tables[work + 2];
  float tile[TILE][TILE][2];
  float term[2];
  unrolled(i, TILE) { unrolled(j, TILE) {
    assign(tile[i][j], i == j && row == size + column ? 1.0f : 0.0f, 0.0f)
  } }

  if (row < size && column < width) {
    int sources = values_of(front) + row * width + column;
    unrolled(i, TILE) { unrolled(j, TILE) {
      int source = tables[sources + to_int(i) * width + to_int(j)];
      if (source >= 0) load(tile[i][j], values, value_count, source)
      if (source == PADDING) tile[i][j][0] = 1.0f;
    } }
  }

  int child_count = row < size ? child_count_of(front) : 0;
  for (int child = 0; child < child_count; ++child) {
    int record = children_of(front) + child * (size + 1);
    int contribution = contribution_of(tables[record]);
    unrolled(i, TILE) {
      int child_row = tables[record + 1 + row + to_int(i)];
      unrolled(j, TILE) {
        int child_column = tables[record + 1 + column + to_int(j)];
        if (child_column >= 0 && child_column <= child_row) {
          load(term, received, contribution_entries,
               contribution + in_triangle(child_row, child_column))
          add_scaled(tile[i][j], 1.0f, term)
        }
      }
    }
  }

  // A row of the identity has zeros on the left of its own tile.
  for (int k = max(row - size, 0); k < min(column, width); ++k) {
    float left[TILE][2];
    unrolled(i, TILE) { load_panel(left[i], row + to_int(i), k) }
    unrolled(j, TILE) {
      load_panel(term, column + to_int(j), k)
      unrolled(i, TILE) { subtract_product(tile[i][j], left[i], term) }
    }
  }

  if (column < width) {
    unrolled(i, TILE) { unrolled(j, TILE) {
      store_panel(tile[i][j], row + to_int(i), column + to_int(j))
    } }
    return;
  }
  int own = contribution_of(front) + column - width;
  unrolled(i, TILE) { unrolled(j, TILE) {
    if (j <= i || column < row) {
      store(tile[i][j], passed_on, contribution_entries,
            own + in_triangle(row - width + to_int(i), to_int(j)))
    }
  } }
}

// Divides a tile by the factor of the tile on the diagonal. Each work-item finds that factor for
// itself, which is cheaper than a launch, and nothing needs it later.
batched void finish_tiles(const int tables[], int first, float panels[], int panel_entries) {
  take_work(3)
  int column = tables[work + 2];
  if (row == column) return;

  // Its diagonal holds reciprocals.
  float factor[TILE][TILE][2];
  unrolled(i, TILE) { unrolled(j, TILE) {
    if (j <= i) {
      float sum[2];
      load_panel(sum, column + to_int(i), column + to_int(j))
      unrolled(k, TILE) { if (k < j) subtract_product(sum, factor[i][k], factor[j][k]) }
      if (j < i) {
        set_product(factor[i][j], sum, factor[j][j])
      } else {
        float magnitude = sqrt(sum[0] * sum[0] + sum[1] * sum[1]);
        float larger = sqrt(0.5f * (magnitude + fabs(sum[0])));
        float smaller = 0.5f * sum[1] / larger;
        factor[i][i][0] = (sum[0] >= 0.0f ? larger : smaller) / magnitude;
        factor[i][i][1] = -(sum[0] >= 0.0f ? smaller : larger) / magnitude;
      }
    }
  } }

  for (int i = row; i < row + TILE; ++i) {
    float solved[TILE][2];
    unrolled(j, TILE) {
      load_panel(solved[j], i, column + to_int(j))
      unrolled(k, TILE) { if (k < j) subtract_product(solved[j], solved[k], factor[j][k]) }
      set_product(solved[j], solved[j], factor[j][j])
      store_panel(solved[j], i, column + to_int(j))
    }
  }
}
)";

// All take the same arguments. The slots of the identity's rows hold the pivots' partial solution.
inline constexpr const char* kBatchSolveKernels = R"(
#define load_slot(z, front, k) load(z, slots, slot_count, slots_of(front) + (k))
#define store_slot(z, k) store(z, slots, slot_count, slots_of(front) + (k))

batched void gather_rows(const int tables[], int first, const float panels[], int panel_entries,
                         float slots[], int slot_count, float vectors[], int rows) {
  take_work(2)
  float sum[2];
  clear(sum)
  if (row < width) load(sum, vectors, rows, tables[rows_of(front) + row])
  for (int k = 0; k < child_count_of(front); ++k) {
    int record = children_of(front) + k * (size + 1);
    int child = tables[record];
    int child_row = tables[record + 1 + row];
    if (child_row < 0) continue;
    float term[2];
    load_slot(term, child, width_of(child) + child_row)
    add_scaled(sum, 1.0f, term)
  }
  store_slot(sum, row)
}

batched void solve_pivots(const int tables[], int first, const float panels[], int panel_entries,
                          float slots[], int slot_count, float vectors[], int rows) {
  take_work(2)
  int own = slots_of(front);
  float sum[2], factor[2], term[2];
  clear(sum)
  for (int k = 0; k <= row; ++k) {
    load_panel(factor, size + k, row)
    load(term, slots, slot_count, own + k)
    add_product(sum, factor, term)
  }
  store_slot(sum, size + row)
}

batched void update_rows_below(const int tables[], int first, const float panels[],
                               int panel_entries, float slots[], int slot_count, float vectors[],
                               int rows) {
  take_work(2)
  int solved = slots_of(front) + size;
  int pivots = pivots_of(front);
  float sum[2], factor[2], term[2];
  load_slot(sum, front, row)
  for (int k = 0; k < pivots; ++k) {
    load_panel(factor, row, k)
    load(term, slots, slot_count, solved + k)
    subtract_product(sum, factor, term)
  }
  store_slot(sum, row)
}

batched void subtract_rows_below(const int tables[], int first, const float panels[],
                                 int panel_entries, float slots[], int slot_count, float vectors[],
                                 int rows) {
  take_work(2)
  int names = rows_of(front);
  int end = width + below_of(front);
  float sum[2], factor[2], term[2];
  load_slot(sum, front, size + row)
  for (int k = width; k < end; ++k) {
    load_panel(factor, k, row)
    load(term, vectors, rows, tables[names + k])
    subtract_product(sum, factor, term)
  }
  store_slot(sum, size + row)
}

batched void finish_pivots(const int tables[], int first, const float panels[], int panel_entries,
                           float slots[], int slot_count, float vectors[], int rows) {
  take_work(2)
  int solved = slots_of(front) + size;
  int pivots = pivots_of(front);
  float sum[2], factor[2], term[2];
  clear(sum)
  for (int k = row; k < pivots; ++k) {
    load_panel(factor, size + row, k)
    load(term, slots, slot_count, solved + k)
    add_product(sum, factor, term)
  }
  store(sum, vectors, rows, tables[rows_of(front) + row])
}
)";

}  // namespace oarlock::sparse
