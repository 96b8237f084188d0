// The hashes of tiny encoders' results, which every back end, instruction set and compiler must
// reproduce. tests/python compares the same files with sentence-transformers.
#pragma once

#include <string>
#include <vector>

#include "models/encoder_pass.h"
#include "support/float_hash.h"
#include "support/tiny_model.h"

namespace lockstep {

struct EncoderHash {
  std::string fixture;
  uint64_t hash;

  // Of three inputs in one step, the last of which is longer than a segment of keys.
  [[nodiscard]] uint64_t compute(const Conditions& conditions) const {
    Checkpoint checkpoint = open_checkpoint(LOCKSTEP_FIXTURES "/encoders/" + fixture + ".gguf");
    const EncoderRecipe recipe = read_encoder_recipe(checkpoint);
    attach_recipe(recipe, checkpoint);
    const Model model = load_under(conditions, [&](std::shared_ptr<Backend> backend) {
      return plan_encoder(checkpoint, recipe, {}, std::move(backend));
    });
    const EncoderInput inputs[] = {
        {random_tokens(1, 1)}, {random_tokens(19, 2), 7}, {random_tokens(131, 3)}};
    const EncoderInput* const step[] = {&inputs[0], &inputs[1], &inputs[2]};
    Runner runner(model, 151);
    runner.poison_scratch();
    std::vector<float> values;
    for (std::vector<float>& result : EncoderPass(model).run(runner, step)) {
      if (model.readout->normalises) normalise_length(result);
      values.insert(values.end(), result.begin(), result.end());
    }
    return hash_of(values);
  }
};

inline std::vector<EncoderHash> encoder_hashes() {
  return {{"bert", 0xcf80d0935e8ab928},
          {"gemma3", 0x7ec9636904673678},
          {"modernbert-ranker", 0xfb80318b8a859c0b},
          {"nomic_bert", 0x6c0aeab71933a977},
          {"qwen3-ranker", 0xf385e32b53cb5dd3},
          {"roberta-ranker", 0xd121ffc5e1dc395d}};
}

}  // namespace lockstep
