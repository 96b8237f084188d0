// Operations on one row: norms, activations, rotations and conversions.
#include <algorithm>

#include "backend/cpu/scalar/scalar.h"

namespace lockstep::scalar {

void install_rows(KernelTable& table) {
  table.rms_norm = definitions::rms_norm;
  table.layer_norm = definitions::layer_norm;
  table.add = [](float* x, const float* addend, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] += addend[i];
  };
  table.multiply_by = [](float* x, const float* factor, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] *= factor[i];
  };
  table.scale = [](float* x, float factor, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] *= factor;
  };
  table.shift = [](float* x, float addend, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] += addend;
  };
  table.exp = [](float* x, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = maths::exp(x[i]);
  };
  table.activate = [](Activation activation, float* x, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = definitions::activate(activation, x[i]);
  };
  table.limit = [](float* x, float low, float high, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = definitions::limit(x[i], low, high);
  };
  table.rotate = definitions::rotate;
  table.hadamard = definitions::hadamard;
  table.clamp = [](float* x, float limit, size_t count) {
    for (size_t i = 0; i < count; ++i) x[i] = definitions::clamp(x[i], limit);
  };
  table.to_halves = [](const float* x, size_t count, Half* out) {
    for (size_t i = 0; i < count; ++i) out[i] = to_half(x[i]);
  };
  table.all_finite = definitions::all_finite;
  table.largest = [](const float* x, size_t count) {
    return *std::max_element(x, x + count) + 0.0f;
  };
}

}  // namespace lockstep::scalar
