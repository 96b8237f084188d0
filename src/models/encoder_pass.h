// From an encoder's inputs to its vectors or scores: one forward pass, then the readout.
#pragma once

#include <span>
#include <vector>

#include "lockstep/encoder_input.h"
#include "models/runner.h"
#include "models/spreading.h"

namespace lockstep {

// One thread at a time may use it.
class EncoderPass {
 public:
  explicit EncoderPass(const Model& model)
      : model_(model), pools_(model.state, state_parts(model)) {}

  // Packs the inputs into one step, which `runner` must have room for. Each result is as wide as
  // the readout, and has not had its last normalising. It has a NaN if anything was not finite.
  std::vector<std::vector<float>> run(Runner& runner, std::span<const EncoderInput* const> inputs);

 private:
  void apply(const ReadoutStep& step, std::vector<float>& values, size_t rows);

  const Model& model_;
  StatePools pools_;
  std::vector<HiddenStates> hidden_;
  RowBuffer input_;
  RowBuffer output_;
};

// Brings a vector to a length of 1, unless it is next to nothing.
void normalise_length(std::span<float> vector);

}  // namespace lockstep
