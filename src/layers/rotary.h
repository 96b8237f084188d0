// Rotary position frequencies, and the ways of stretching them over a longer context.
#pragma once

#include <cstddef>
#include <vector>

namespace lockstep {

struct Rotary {
  std::vector<float> frequencies;  // one for each pair; none for a model without rotation
  float gain = 1;                  // on the cosines and sines
  size_t lag = 0;                  // it turns as for the position this many before
};

// theta^(-2i / width).
Rotary plain_rotary(size_t width, double theta);

void stretch_linearly(Rotary& rotary, double factor);

// Llama 3 stretches the wavelengths beyond the original context, keeps the short ones, and blends
// those between.
struct Llama3Scaling {
  double factor;
  double low_frequency_factor;
  double high_frequency_factor;
  double original_context;
};
void stretch_as_llama3(Rotary& rotary, const Llama3Scaling& scaling);

// YaRN (arXiv 2309.00071) blends by the pair's index, between those that turn `beta_fast` and
// `beta_slow` times over the original context.
struct YarnScaling {
  double factor;
  double original_context;
  double beta_fast;
  double beta_slow;
  bool rounds_range;
};
void stretch_as_yarn(Rotary& rotary, double theta, const YarnScaling& scaling);

// YaRN's suggested gain for a factor.
double yarn_gain(double factor, double strength);

}  // namespace lockstep
