// Kernel source: the fronts of a LevelPlan. LANES work-items share a front: 1, or a group of 64.
//
// A front's first columns end as W = L D, and `inverse` has two numbers for each of their slots:
// the diagonal of D's inverse, and its coupling to the next slot.
#pragma once

namespace oarlock::sparse {

inline constexpr const char* kFrontKernels = R"(
#if LANES == 1
#define take_front() int front = to_int(global_id()); int lane = 0; \
    if (front >= count) return; read_front()
#define sync_front()
#else
#define take_front() int front = to_int(group_id()); int lane = to_int(local_id()); read_front()
#define sync_front() sync_group()
#endif
#define read_front() int size = fronts[4 * front]; int width = fronts[4 * front + 1]; \
    int first_entry = fronts[4 * front + 2]; int slot = fronts[4 * front + 3];
// Adding a row to it gives that row's entry.
#define column_at(j) (first_entry + to_int(to_wide(j) * (2 * size - (j) - 1) / 2))
#define diagonal_inverse(j) inverse[2 * to_wide(slot + (j))]
#define coupling_inverse(j) inverse[2 * to_wide(slot + (j)) + 1]
// A panel of columns never splits a pair.
#define panel_start(number) ((number) == 0 ? 0 : (number) * PANEL >= width ? width : \
    (number) * PANEL + starts_pair[slot + (number) * PANEL - 1])
#define gather(sum, target, own, given) double sum = 0.0; \
    for (int item = starts[target]; item < starts[(target) + 1]; ++item) { \
      int source = sources[item]; \
      sum += source < 0 ? given[~source] : own[source]; \
    }

#define EPSILON 2.220446049250313e-16
function double perturbation(double scale) { return sqrt(EPSILON) * (scale > 0.0 ? scale : 1.0); }

// Sums and eliminates a small front whole. Of a large one, it eliminates one panel, and leaves the
// columns after it to `update_columns`. `counts` gets the negative and the perturbed pivots.
kernel(64) void factor_fronts(const int fronts[], const int starts_pair[], const int starts[],
                              const int sources[], const double values[], double entries[],
                              double inverse[], int counts[], int count, int panel) {
  shared double largest_of_lane[64];
  take_front()
#if LANES == 1
  for (int at = first_entry; at < fronts[4 * front + 6]; ++at) {
    gather(sum, at, entries, values)
    entries[at] = sum;
  }
#endif
  int last = panel_start(panel + 1);
  int updated = LANES == 1 ? size : last;
  int negative = 0;
  int perturbed = 0;
  for (int pivot = panel_start(panel); pivot < last;) {
    int is_pair = starts_pair[slot + pivot];
    int after = pivot + 1 + is_pair;
    int left = column_at(pivot);
    int right = column_at(after - 1);
    double largest = 0.0;
    for (int i = after + lane; i < size && is_pair == 0; i += LANES) {
      largest = fmax(largest, fabs(entries[left + i]));
    }
    if (LANES > 1) largest_of_lane[lane] = largest;
    sync_front();
    if (lane == 0 && is_pair == 0) {
      for (int other = 1; other < LANES; ++other) largest = fmax(largest, largest_of_lane[other]);
      double value = entries[left + pivot];
      if (!(fabs(value) > EPSILON * largest)) {
        value = copysign(perturbation(largest), value);
        perturbed += 1;
      }
      negative += value < 0.0 ? 1 : 0;
      diagonal_inverse(pivot) = 1.0 / value;
      coupling_inverse(pivot) = 0.0;
    }
    if (lane == 0 && is_pair == 1) {
      double first = entries[left + pivot];
      double coupling = entries[left + pivot + 1];
      double second = entries[right + pivot + 1];
      if (!(fabs(first * second - coupling * coupling) > EPSILON * coupling * coupling)) {
        double shift = copysign(perturbation(fabs(first) + fabs(second)), first + second);
        first += shift;
        second += shift;
        perturbed += 1;
      }
      double determinant = first * second - coupling * coupling;
      negative += determinant < 0.0 ? 1 : first < 0.0 ? 2 : 0;
      diagonal_inverse(pivot) = second / determinant;
      coupling_inverse(pivot) = -coupling / determinant;
      diagonal_inverse(pivot + 1) = first / determinant;
      coupling_inverse(pivot + 1) = 0.0;
    }
    sync_front();
    double of_left = diagonal_inverse(pivot);
    double of_both = coupling_inverse(pivot);
    double of_right = is_pair == 1 ? diagonal_inverse(pivot + 1) : 0.0;
    for (int i = after + lane; i < size; i += LANES) {
      double by_left = of_left * entries[left + i] + of_both * entries[right + i];
      double by_right = of_both * entries[left + i] + of_right * entries[right + i];
      int at = column_at(after) + i;
      for (int j = after; j <= i && j < updated; ++j) {
        entries[at] -= by_left * entries[left + j] + by_right * entries[right + j];
        at += size - j - 1;
      }
    }
    sync_front();
    pivot = after;
  }
  if (lane == 0) {
    counts[2 * front] = negative + (panel == 0 ? 0 : counts[2 * front]);
    counts[2 * front + 1] = perturbed + (panel == 0 ? 0 : counts[2 * front + 1]);
  }
}

// Each front passes what is left of the right-hand side on to its parent, in its later slots.
kernel(64) void forward(const int fronts[], const int starts_pair[], const int starts[],
                        const int sources[], const double entries[], const double inverse[],
                        const double rhs[], double slots[], int count) {
  take_front()
  for (int i = lane; i < size; i += LANES) {
    gather(sum, slot + i, slots, rhs)
    slots[slot + i] = sum;
  }
  for (int pivot = 0; pivot < width;) {
    sync_front();
    int other = pivot + starts_pair[slot + pivot];
    double a = slots[slot + pivot];
    double b = slots[slot + other];
    double by_left = diagonal_inverse(pivot) * a + coupling_inverse(pivot) * b;
    double by_right = other == pivot ? 0.0 : coupling_inverse(pivot) * a + diagonal_inverse(other) * b;
    int left = column_at(pivot);
    int right = column_at(other);
    for (int i = other + 1 + lane; i < size; i += LANES) {
      slots[slot + i] -= by_left * entries[left + i] + by_right * entries[right + i];
    }
    pivot = other + 1;
  }
}

kernel(64) void backward(const int fronts[], const int starts_pair[], const int rows[],
                         const double entries[], const double inverse[], double slots[],
                         double solution[], int count) {
  take_front()
  for (int j = lane; j < width; j += LANES) {
    int column = column_at(j);
    double sum = slots[slot + j];
    for (int i = width; i < size; ++i) sum -= entries[column + i] * solution[rows[slot + i]];
    slots[slot + j] = sum;
  }
  for (int other = width - 1; other >= 0;) {
    sync_front();
    int pivot = other > 0 ? other - starts_pair[slot + other - 1] : other;
    double a = slots[slot + pivot];
    double b = slots[slot + other];
    double x_left = diagonal_inverse(pivot) * a + coupling_inverse(pivot) * b;
    double x_right = other == pivot ? 0.0 : coupling_inverse(pivot) * a + diagonal_inverse(other) * b;
    if (lane == 0) {
      solution[rows[slot + other]] = x_right;
      solution[rows[slot + pivot]] = x_left;
    }
    for (int j = lane; j < pivot; j += LANES) {
      int column = column_at(j);
      slots[slot + j] -= entries[column + pivot] * x_left + entries[column + other] * x_right;
    }
    other = pivot - 1;
  }
}
)";

/// What large fronts need besides.
inline constexpr const char* kLargeFrontKernels = R"(
kernel(128) void sum_entries(const int starts[], const int sources[], const double values[],
                             double entries[], int first, int end) {
  if (global_id() >= to_uint(end - first)) return;
  int at = first + to_int(global_id());
  gather(sum, at, entries, values)
  entries[at] = sum;
}

// Subtracts a panel's product from the columns after it. Each front has `strips` groups, and a group
// takes STRIP columns, whose factors it keeps in shared memory.
kernel(64) void update_columns(const int fronts[], const int starts_pair[], const double inverse[],
                               double entries[], int strips, int panel) {
  shared double factors[(PANEL + 1) * STRIP];
  int front = to_int(group_id()) / strips;
  read_front()
  int first = panel_start(panel);
  int last = panel_start(panel + 1);
  int left = last + to_int(group_id()) % strips * STRIP;
  for (int at = to_int(local_id()); at < (last - first) * STRIP && left < size; at += 64) {
    int k = first + at / STRIP;
    int j = min(left + at % STRIP, size - 1);
    double factor = diagonal_inverse(k) * entries[column_at(k) + j];
    if (k + 1 < last) factor += coupling_inverse(k) * entries[column_at(k + 1) + j];
    if (k > first) factor += coupling_inverse(k - 1) * entries[column_at(k - 1) + j];
    factors[at] = factor;
  }
  sync_group();
  for (int i = left + to_int(local_id()); i < size; i += 64) {
    double sums[STRIP];
    unrolled(j, STRIP) { sums[j] = 0.0; }
    for (int k = first; k < last; ++k) {
      double own = entries[column_at(k) + i];
      unrolled(j, STRIP) { sums[j] += own * factors[(k - first) * STRIP + to_int(j)]; }
    }
    unrolled(j, STRIP) {
      if (left + to_int(j) <= i) entries[column_at(left + to_int(j)) + i] -= sums[j];
    }
  }
}
)";

}  // namespace oarlock::sparse
