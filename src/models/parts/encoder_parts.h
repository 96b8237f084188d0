// What the encoders' architectures share: layer norms, attention in both directions, classifiers,
// and the steps that a recipe adds.
#pragma once

#include "layers/self_attention.h"
#include "models/loading/builder.h"

namespace lockstep {

// Its bias is optional. Old BERT checkpoints call the weight `gamma`, and the bias `beta`.
Norm read_layer_norm(ModelBuilder& builder, const Name& name, size_t width, double epsilon);

// Sets the model's type embedding, if the checkpoint has one.
void read_token_types(ModelBuilder& builder);

// The tensors of one layer. If `fused` exists, it holds the rows of the next three.
struct EncoderAttentionNames {
  Name fused;
  Name query;
  Name key;
  Name value;
  Name output;
};

// Attention with as many KV heads as query heads, and with the biases that the checkpoint has.
SelfAttentionParts read_encoder_attention(ModelBuilder& builder, const EncoderAttentionNames& names,
                                          size_t heads, const Branch& branch);

// Ends the readout with the linear layer that gives the score. Raises kUnsupported for a classifier
// with more labels than one, or than two where they are a yes and a no.
void add_score_layer(ModelBuilder& builder, const Name& name, bool may_be_yes_and_no = false);

// Follows the architecture's function: adds the recipe's modules, and sets the result's width.
void finish_readout(ModelBuilder& builder);

}  // namespace lockstep
