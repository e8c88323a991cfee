// The kernels of GpuWaves. They do what WaveSystem does, from the tables of mesh_tables.h.
//
// `roles` holds each node's NodeRole, and then a flag for each element. A *jet* is what a motion
// amounts to at a Gauss point: six strains, the projected divergence, three displacements and the
// three slopes of a pressure. A *flux* is laid out alike, and holds what a test function's jet is
// multiplied by.
#pragma once

namespace oarlock::elastography {

inline constexpr int kJetSize = 13;

inline constexpr const char* kWaveMacros = R"(
#define SURFACE 1
#define INTERIOR 2
#define DIVERGENCE 6
#define MOTION 7
#define PRESSURE 10
#define role_of(node) entry(roles, word_of(nodes + elements, node))
#define has_element(element) (role_of(nodes + (element)) != 0)
#define shape_of(point, node, k) entry(shapes, ((point) * 27 + (node)) * 8 + to_int(k))
#define load_jet(z, array, place, k) load(z, array, elements * 27 * JET, (place) * JET + to_int(k))
#define store_jet(z, array, place, k) store(z, array, elements * 27 * JET, (place) * JET + to_int(k))
#define load_modulus(z, array, node, k) \
  load(z, array, nodes * (1 + directors), (node) * (1 + directors) + (k))
#define store_modulus(z, array, node, k) \
  store(z, array, nodes * (1 + directors), (node) * (1 + directors) + (k))

// The place among xx, yy, zz, yz, xz and xy of an entry of a symmetric tensor.
#define voigt(i, j) ((i) == (j) ? (i) : 6u - (i) - (j))
#define load_director(b, node, r) { \
  uint at_ = place_of(nodes * 3 * directors, 3 * ((node) * directors + (r))); \
  b[0] = entry(directions, at_); b[1] = entry(directions, at_ + lanes); \
  b[2] = entry(directions, at_ + 2u * lanes); b[3] = entry(directions, at_ + 3u * lanes); \
  b[4] = entry(directions, at_ + 4u * lanes); b[5] = entry(directions, at_ + 5u * lanes); }
#define projected(b, strain, part) \
  (b[0] * strain[0][part] + b[1] * strain[1][part] + b[2] * strain[2][part] + \
   2.0f * (b[3] * strain[3][part] + b[4] * strain[4][part] + b[5] * strain[5][part]))
#define mean_normal(strain, part) ((strain[0][part] + strain[1][part] + strain[2][part]) / 3.0f)
#define take_coefficients() \
  float inertia[2], coupling[2], mobility[2]; \
  assign(inertia, inertia_real, inertia_imag) \
  assign(coupling, coupling_real, coupling_imag) \
  assign(mobility, mobility_real, mobility_imag)
)";

inline constexpr const char* kOperatorKernels = R"(
// For each Gauss point.
batched void deform(const int roles[], int nodes, int elements, int width, const float shapes[],
                    const int element_nodes[], const float motion[], float jets[]) {
  int place = to_int(item);
  int element = place / 27;
  int point = place % 27;
  if (!has_element(element)) return;
  float jet[JET][2];
  float value[2];
  unrolled(k, JET) { clear(jet[k]) }
  for (int corner = 0; corner < 27; ++corner) {
    int first = element_nodes[element * 27 + corner] * width;
    float shape[7];
    unrolled(k, 7) { shape[k] = shape_of(point, corner, k); }
    unrolled(i, 3) {
      load(value, motion, nodes * width, first + to_int(i))
      add_scaled(jet[MOTION + i], shape[0], value)
      add_scaled(jet[DIVERGENCE], shape[4 + i], value)
      unrolled(j, 3) { add_scaled(jet[voigt(i, j)], (i == j ? 1.0f : 0.5f) * shape[1 + j], value) }
    }
    if (width == 4) {
      load(value, motion, nodes * width, first + 3)
      unrolled(j, 3) { add_scaled(jet[PRESSURE + j], shape[1 + j], value) }
    }
  }
  unrolled(k, JET) { if (k < PRESSURE || width == 4) store_jet(jet[k], jets, place, k) }
}

// For each Gauss point. If it `adds`, it only adds the stress of the moduli.
batched void find_flux(const int roles[], int nodes, int elements, int width, int directors,
                       const int element_nodes[], const float directions[], const float moduli[],
                       const float jets[], float flux[], int adds, float bulk, float inertia_real,
                       float inertia_imag, float coupling_real, float coupling_imag,
                       float mobility_real, float mobility_imag) {
  int place = to_int(item);
  if (!has_element(place / 27)) return;
  int node = element_nodes[place];
  float strain[6][2], stress[6][2], modulus[2], term[2];
  load_modulus(modulus, moduli, node, 0)
  unrolled(k, 6) { load_jet(strain[k], jets, place, k) }
  unrolled(k, 6) {
    unrolled(part, 2) {
      term[part] = 2.0f * (strain[k][part] - (k < 3 ? mean_normal(strain, part) : 0.0f));
    }
    set_product(stress[k], modulus, term)
  }
  for (int r = 0; r < directors; ++r) {
    float director[6];
    load_director(director, node, r)
    load_modulus(modulus, moduli, node, 1 + r)
    assign(term, projected(director, strain, 0), projected(director, strain, 1))
    set_product(term, term, modulus)
    unrolled(k, 6) { add_scaled(stress[k], director[k], term) }
  }
  if (adds != 0) {
    unrolled(k, 6) {
      load_jet(term, flux, place, k)
      add_scaled(term, 1.0f, stress[k])
      store_jet(term, flux, place, k)
    }
    return;
  }

  load_jet(term, jets, place, DIVERGENCE)
  unrolled(k, 3) { add_scaled(stress[k], bulk, term) }
  unrolled(k, 6) { store_jet(stress[k], flux, place, k) }
  take_coefficients()
  unrolled(k, 3) {
    float moved[2], slope[2], force[2];
    load_jet(moved, jets, place, MOTION + k)
    clear(force)
    subtract_product(force, inertia, moved)
    if (width == 4) {
      load_jet(slope, jets, place, PRESSURE + k)
      add_product(force, coupling, slope)
      set_product(term, coupling, moved)
      add_product(term, mobility, slope)
      store_jet(term, flux, place, PRESSURE + k)
    }
    store_jet(force, flux, place, MOTION + k)
  }
}

// For each node.
batched void integrate(const int roles[], int nodes, int elements, int width, const float shapes[],
                       const int node_elements[], const float flux[], float forces[]) {
  float force[4][2];
  float term[2];
  unrolled(i, 4) { clear(force[i]) }
  for (int k = node_elements[item]; k < node_elements[item + 1u]; ++k) {
    int element = node_elements[k] / 27;
    int corner = node_elements[k] % 27;
    if (!has_element(element)) continue;
    for (int point = 0; point < 27; ++point) {
      int place = element * 27 + point;
      float shape[4];
      unrolled(j, 4) { shape[j] = shape_of(point, corner, 7) * shape_of(point, corner, j); }
      unrolled(i, 3) {
        unrolled(j, 3) {
          if (j <= i) {
            load_jet(term, flux, place, voigt(i, j))
            add_scaled(force[i], shape[1 + j], term)
            if (j < i) add_scaled(force[j], shape[1 + i], term)
          }
        }
        load_jet(term, flux, place, MOTION + i)
        add_scaled(force[i], shape[0], term)
        if (width == 4) {
          load_jet(term, flux, place, PRESSURE + i)
          add_scaled(force[3], shape[1 + i], term)
        }
      }
    }
  }
  unrolled(i, 4) {
    if (to_int(i) < width) store(force[i], forces, nodes * width, to_int(item) * width + to_int(i))
  }
}

// For each node: the conjugate of the derivative of other : stress(jets) by each modulus. With a
// `turn` of -1, the other strain is conjugated first.
batched void find_sensitivity(const int roles[], int nodes, int elements, int directors,
                              const float shapes[], const int node_elements[],
                              const float directions[], const float jets[], const float others[],
                              float turn, float by_moduli[]) {
  int node = to_int(item);
  for (int r = 0; r <= directors; ++r) {
    float sum[2], left[2], right[2], director[6];
    clear(sum)
    unrolled(k, 6) { director[k] = 0.0f; }
    if (r > 0) load_director(director, node, r - 1)
    for (int k = node_elements[item]; k < node_elements[item + 1u]; ++k) {
      int place = node_elements[k];
      if (!has_element(place / 27)) continue;
      float weight = shape_of(place % 27, 0, 7);
      float strain[6][2], other[6][2];
      unrolled(i, 6) {
        load_jet(strain[i], jets, place, i)
        load_jet(other[i], others, place, i)
        assign(other[i], weight * other[i][0], weight * turn * other[i][1])
      }
      if (r > 0) {
        assign(left, projected(director, strain, 0), projected(director, strain, 1))
        assign(right, projected(director, other, 0), projected(director, other, 1))
        add_product(sum, left, right)
        continue;
      }
      unrolled(i, 6) {
        unrolled(part, 2) {
          left[part] = i < 3 ? 2.0f * (strain[i][part] - mean_normal(strain, part))
                             : 4.0f * strain[i][part];
        }
        add_product(sum, left, other[i])
      }
    }
    sum[1] = -sum[1];
    store_modulus(sum, by_moduli, node, r)
  }
}

// For each unknown. It keeps the first `taken` unknowns of interior nodes, scaled part by part.
batched void take_interior(const int roles[], int nodes, int elements, int width, int taken,
                           float of_real, float of_imag, const float from[], float to[]) {
  float value[2];
  clear(value)
  if (role_of(to_int(item) / width) == INTERIOR && to_int(item) % width < taken) {
    load(value, from, items, item)
    assign(value, of_real * value[0], of_imag * value[1])
  }
  store(value, to, items, item)
}

// For each unknown.
batched void finish_pull_back(const int roles[], int nodes, int elements, int width,
                              const float forces[], float residual[]) {
  float value[2], force[2];
  clear(value)
  if (role_of(to_int(item) / width) == SURFACE) {
    if (to_int(item) % width < 3) load(value, residual, items, item)
    load(force, forces, items, item)
    assign(value, value[0] + force[0], value[1] - force[1])
  }
  store(value, residual, items, item)
}
)";

inline constexpr const char* kAssemblyKernel = R"(
// For each block that couples two nodes.
batched void assemble(const int roles[], int nodes, int elements, int width, int directors,
                      const float shapes[], const int element_nodes[], const int blocks[],
                      const float directions[], const float moduli[], float values[],
                      int value_count, float bulk, float inertia_real, float inertia_imag,
                      float coupling_real, float coupling_imag, float mobility_real,
                      float mobility_imag) {
  int record = blocks[item];
  int node = blocks[record];
  int other = blocks[record + 1];
  bool is_inside = role_of(node) == INTERIOR && role_of(other) == INTERIOR;
  take_coefficients()
  float block[4][4][2];
  // The bulk modulus is far the largest, so its terms are summed apart.
  float swelling[3][3];
  unrolled(i, 4) { unrolled(j, 4) {
    assign(block[i][j], i == j && node == other && !is_inside ? 1.0f : 0.0f, 0.0f)
  } }
  unrolled(i, 3) { unrolled(j, 3) { swelling[i][j] = 0.0f; } }

  int end = blocks[item + 1u];
  for (int k = record + 2 + width; is_inside && k < end; k += 3) {
    int element = blocks[k];
    int first = blocks[k + 1];
    int second = blocks[k + 2];
    for (int point = 0; point < 27; ++point) {
      int voxel = element_nodes[element * 27 + point];
      float test[7], trial[7], modulus[2];
      unrolled(i, 7) {
        test[i] = shape_of(point, first, 7) * shape_of(point, first, i);
        trial[i] = shape_of(point, second, i);
      }
      float along = test[1] * trial[1] + test[2] * trial[2] + test[3] * trial[3];
      load_modulus(modulus, moduli, voxel, 0)
      unrolled(i, 3) {
        unrolled(j, 3) {
          float shear = test[1 + j] * trial[1 + i] - 2.0f / 3.0f * test[1 + i] * trial[1 + j];
          add_scaled(block[i][j], i == j ? shear + along : shear, modulus)
          swelling[i][j] += test[4 + i] * trial[4 + j];
        }
        add_scaled(block[i][i], -test[0] * trial[0], inertia)
      }
      for (int r = 0; r < directors; ++r) {
        float director[6], of_test[3], of_trial[3];
        load_director(director, voxel, r)
        load_modulus(modulus, moduli, voxel, 1 + r)
        unrolled(i, 3) {
          of_test[i] = 0.0f;
          of_trial[i] = 0.0f;
          unrolled(j, 3) {
            of_test[i] += director[voigt(i, j)] * test[1 + j];
            of_trial[i] += director[voigt(i, j)] * trial[1 + j];
          }
        }
        unrolled(i, 3) { unrolled(j, 3) {
          add_scaled(block[i][j], of_test[i] * of_trial[j], modulus)
        } }
      }
      if (width == 4) {
        unrolled(i, 3) {
          add_scaled(block[i][3], test[0] * trial[1 + i], coupling)
          add_scaled(block[3][i], test[1 + i] * trial[0], coupling)
        }
        add_scaled(block[3][3], along, mobility)
      }
    }
  }

  unrolled(i, 3) { unrolled(j, 3) { block[i][j][0] += bulk * swelling[i][j]; } }
  unrolled(i, 4) {
    if (to_int(i) < width) {
      int row = blocks[record + 2 + to_int(i)];
      unrolled(j, 4) {
        if (node == other ? j < i : to_int(j) < width) {
          store(block[i][j], values, value_count, row + to_int(j))
        }
      }
      if (node == other) store(block[i][i], values, value_count, node * width + to_int(i))
    }
  }
}
)";

// They do what MaterialMap does. `form` holds each director's field, and `rules` each FieldRule.
inline constexpr const char* kMaterialKernels = R"(
#define load_field(z, array, field) load(z, array, nodes * fields, (field) * nodes + node)
#define store_field(z, array, field) store(z, array, nodes * fields, (field) * nodes + node)
#define add_to_field(array, field, factor, z) { \
  float sum_[2]; \
  load_field(sum_, array, field) add_scaled(sum_, factor, z) store_field(sum_, array, field) }
#define load_shear_part(z, array) { \
  load_field(z, array, 0) \
  if (exponent_field >= 0) { \
    float power_[2]; \
    load_field(power_, array, exponent_field) add_scaled(z, log_frequency, power_) } }
#define exponentiate(z) { float size_ = exp(z[0]); assign(z, size_ * cos(z[1]), size_ * sin(z[1])) }

// For each number of the material.
batched void bound_fields(int nodes, const float rules[], float material[]) {
  int rule = to_int(item) / nodes * RULE_FLOATS;
  float value[2];
  load(value, material, items, item)
  unrolled(part, 2) {
    value[part] = fmin(fmax(value[part], rules[rule + to_int(part)]), rules[rule + 2 + to_int(part)]);
  }
  store(value, material, items, item)
}

// This and the rest are for each node.
batched void find_moduli(int nodes, int fields, int directors, const int form[], float relative,
                         int exponent_field, float log_frequency, const float material[],
                         float moduli[]) {
  int node = to_int(item);
  float shear[2], modulus[2];
  load_shear_part(shear, material)
  exponentiate(shear)
  store_modulus(shear, moduli, node, 0)
  for (int r = 0; r < directors; ++r) {
    load_field(modulus, material, form[r])
    exponentiate(modulus)
    if (relative != 0.0f) {
      assign(modulus, 2.0f * (modulus[0] - 1.0f), 2.0f * modulus[1])
      set_product(modulus, modulus, shear)
    }
    store_modulus(modulus, moduli, node, 1 + r)
  }
}

batched void find_change(int nodes, int fields, int directors, const int form[], float relative,
                         int exponent_field, float log_frequency, const float moduli[],
                         const float steps[], float changes[]) {
  int node = to_int(item);
  float shear[2], shear_step[2], modulus[2], own_step[2], change[2];
  load_modulus(shear, moduli, node, 0)
  load_shear_part(shear_step, steps)
  set_product(change, shear, shear_step)
  store_modulus(change, changes, node, 0)
  for (int r = 0; r < directors; ++r) {
    load_modulus(modulus, moduli, node, 1 + r)
    load_field(own_step, steps, form[r])
    set_product(change, modulus, shear_step)
    assign(change, relative * change[0], relative * change[1])
    add_scaled(modulus, 2.0f * relative, shear)
    add_product(change, modulus, own_step)
    store_modulus(change, changes, node, 1 + r)
  }
}

batched void add_gradient(int nodes, int fields, int directors, const int form[], float relative,
                          int exponent_field, float log_frequency, const float moduli[],
                          const float by_moduli[], float gradient[]) {
  int node = to_int(item);
  float shear[2], by_shear[2], modulus[2], slope[2], term[2];
  load_modulus(shear, moduli, node, 0)
  shear[1] = -shear[1];
  load_modulus(slope, by_moduli, node, 0)
  set_product(by_shear, shear, slope)
  for (int r = 0; r < directors; ++r) {
    load_modulus(modulus, moduli, node, 1 + r)
    modulus[1] = -modulus[1];
    load_modulus(slope, by_moduli, node, 1 + r)
    set_product(term, modulus, slope)
    add_scaled(by_shear, relative, term)
    add_scaled(modulus, 2.0f * relative, shear)
    set_product(term, modulus, slope)
    add_to_field(gradient, form[r], 1.0f, term)
  }
  add_to_field(gradient, 0, 1.0f, by_shear)
  if (exponent_field >= 0) add_to_field(gradient, exponent_field, log_frequency, by_shear)
}

batched void add_energy(int nodes, int fields, int directors, const float rules[],
                        const float by_moduli[], float energy[]) {
  int node = to_int(item);
  float term[2];
  load_modulus(term, by_moduli, node, 0)
  term[1] = term[0];
  for (int field = 0; field < fields; ++field) {
    add_to_field(energy, field, rules[field * RULE_FLOATS + 6], term)
  }
}
)";

}  // namespace oarlock::elastography
