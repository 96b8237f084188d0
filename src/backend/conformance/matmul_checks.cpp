// Checks of the operations on weights.
#include <fmt/core.h>

#include "backend/conformance/suite.h"

namespace lockstep::conformance {
namespace {

constexpr HiddenLayer kClampedLayer = {nullptr, nullptr, Activation::kQuickGelu, 0.75f, 1};

// Back ends switch kernels by the number of tokens.
void every_token_count(Trial& trial, const LinearShape& shape,
                       std::initializer_list<size_t> counts) {
  const Projection whole = {trial.linear(shape)};
  for (const size_t tokens : counts) {
    Projection projection = whole;
    projection.output = trial.rows(tokens, shape.outputs);
    trial.run(op::Project{trial.rows(tokens, shape.inputs, 4), nullptr, {&projection, 1}});
    trial.expect(projection.output);
  }
}

void one_type(Trial& trial, WeightType type) {
  const size_t inputs = is_quantised(type) ? round_up(288, info_of(type).block_values) : 531;
  every_token_count(trial, {type, 70, inputs}, {1, 2, 4, 7, 13, 67});
  if (is_quantised(type)) every_token_count(trial, {type, 9, inputs, true}, {1, 10});

  const std::vector<size_t> ids = {69, 0, 3, 3, 64};
  const Table tables[] = {trial.table(type, 70, inputs),
                          {&trial.linear({type, 70, inputs})->matrix}};
  for (const Table& table : tables) {
    const Rows output = trial.rows(ids.size(), inputs);
    trial.run(op::LookUp{table, ids, output, table.shared != nullptr});
    trial.expect(output);
  }
}

// Blocks of zeros, of tiny values, of ties, and with a value that is not finite.
void special_activations(Trial& trial, WeightType type) {
  for (const size_t tokens : {4, 12}) {
    std::vector<float> values = trial.floats(tokens * 256, 3);
    for (size_t i = 0; i < kBlockValues; ++i) {
      values[i] = 0;
      values[32 + i] *= 1e-25f;
      values[256 + i] = i == 0 ? 127 : static_cast<float>(i) - 15.5f;
      values[288 + i] = -127;
    }
    values[2 * 256 + 77] = kInfinity;
    const Projection projection = {trial.linear({type, 5, 256}), trial.rows(tokens, 5)};
    trial.run(op::Project{trial.rows(values, 256), nullptr, {&projection, 1}});
    trial.expect(projection.output);
  }
}

// Among the inputs are ties, values on either side of the least that is kept, and faults.
void bfloat_inputs(Trial& trial) {
  LinearShape shape = {
      .type = WeightType::kBF16, .outputs = 70, .inputs = 531, .takes_bfloat = true};
  every_token_count(trial, shape, {1, 4, 5, 13, 67});
  shape.inputs = 2;
  const float special[] = {0x1.01p0f,   0x1.03p0f,     0x1.fefp-57f,
                           0x1.ffp-57f, -0x1p-130f,    0x1p-56f,
                           -kInfinity,  kLargestFloat, std::bit_cast<float>(~0u)};
  std::vector<float> values;
  for (const float value : special) values.insert(values.end(), {value, 0, value, -0x1.02p-56f});
  const Projection projection = {trial.linear(shape), trial.rows(values.size() / 2, shape.outputs)};
  trial.run(op::Project{trial.rows(values, 2), nullptr, {&projection, 1}});
  trial.expect(projection.output);
}

// Projections of one input, which differ in all that they can.
void shared_input(Trial& trial, size_t tokens, Norm::Kind kind) {
  constexpr size_t kInputs = 256;
  const auto part = [&](const LinearShape& shape, bool accumulates, float scale) {
    return Projection{trial.linear(shape), trial.rows(tokens, shape.outputs), accumulates, scale};
  };
  const Projection parts[] = {
      part({WeightType::kQ4_K, 130, kInputs}, false, 1),
      {nullptr},
      part({.type = WeightType::kQ4_K, .outputs = 1, .inputs = kInputs, .has_bias = true}, true,
           0.3f),
      part({WeightType::kQ6_K, 64, kInputs}, true, 1),
      part({.type = WeightType::kBF16, .outputs = 33, .inputs = kInputs, .has_bias = true}, true,
           2.5f),
      part({.type = WeightType::kBF16, .outputs = 9, .inputs = kInputs, .takes_bfloat = true},
           false, 1),
      part({.type = WeightType::kInt4By128, .outputs = 20, .inputs = kInputs, .is_reordered = true},
           false, 1),
      part({.type = WeightType::kQ8_0, .outputs = 70, .inputs = kInputs, .stays_in_file = true},
           true, 0.5f)};
  trial.run(op::Project{trial.rows(tokens, kInputs, 3), trial.norm(kind, kInputs), parts});
  for (const Projection& each : parts) {
    if (each.linear != nullptr) trial.expect(each.output);
  }
}

// Each head's input has `skipped` values before its matrix's, and its output `copied`.
void project_heads(Trial& trial, size_t tokens, const LinearShape& shape, size_t skipped,
                   size_t copied) {
  const Linear* heads[] = {trial.linear(shape), trial.linear(shape), trial.linear(shape)};
  const Rows output = trial.rows(tokens, 3 * (copied + shape.outputs));
  trial.run(op::ProjectHeads{trial.rows(tokens, 3 * (skipped + shape.inputs), 2), heads, output});
  trial.expect(output);
}

void feed_forward(Trial& trial, size_t tokens, LinearShape shape, Activation activation,
                  float limit, float up_offset = 0) {
  const Linear* gate = trial.linear(shape);
  const Linear* up = activation != Activation::kSquaredRelu ? trial.linear(shape) : nullptr;
  std::swap(shape.inputs, shape.outputs);
  const Rows residual = trial.rows(tokens, shape.outputs, 3);
  trial.run(op::FeedForward{residual,
                            trial.norm(Norm::Kind::kRms, residual.width),
                            {gate, up, activation, limit, up_offset},
                            {trial.linear(shape), residual, true, 0.9f}});
  trial.expect(residual);
}

// One expert is far more popular than the others, and some may get no token. All get their own
// matrices in `hidden`. With `types`, they take those in turn.
void experts(Trial& trial, size_t tokens, LinearShape shape, HiddenLayer hidden, size_t in_file = 0,
             std::span<const WeightType> types = {}) {
  constexpr size_t kExperts = 7;
  std::vector<Expert> all;
  for (size_t i = 0; i < kExperts; ++i) {
    if (!types.empty()) shape.type = types[i % types.size()];
    shape.stays_in_file = i + in_file >= kExperts;
    LinearShape down = shape;
    std::swap(down.inputs, down.outputs);
    hidden.gate = trial.linear(shape);
    if (hidden.activation != Activation::kSquaredRelu) hidden.up = trial.linear(shape);
    all.push_back({hidden, trial.linear(down)});
  }
  std::vector<float> logits = trial.floats(tokens * kExperts);
  for (size_t row = 0; row < tokens; ++row) logits[row * kExperts + 5] += 1.5f;
  const Routing rule = {3};
  const Rows choices = trial.rows(tokens, 2 * rule.used);
  const Rows output = trial.rows(tokens, shape.inputs);
  trial.run(op::Route{trial.rows(logits, kExperts), rule, choices});
  trial.run(op::MixExperts{trial.rows(tokens, shape.inputs, 2), choices, all, output});
  trial.expect(output);
}

}  // namespace

std::vector<Check> matmul_checks() {
  using enum WeightType;
  std::vector<Check> checks;
  checks.reserve(kWeightTypes.size());
  for (size_t index = 0; index < kWeightTypes.size(); ++index) {
    checks.push_back({fmt::format("weights in {}", kWeightTypes[index].name),
                      [=](Trial& trial) { one_type(trial, static_cast<WeightType>(index)); },
                      static_cast<WeightType>(index)});
  }
  checks.push_back({"special activations", [](Trial& trial) {
                      for (const WeightType type : {kQ8_0, kQ4_K, kQ2_K, kF16})
                        special_activations(trial, type);
                    }});
  checks.push_back({"long and ragged rows", [](Trial& trial) {
                      every_token_count(trial, {kQ4_0, 33, 4384}, {1, 3, 9});
                      every_token_count(trial, {kQ6_K, 5, 4352}, {1, 3, 9});
                      every_token_count(trial, {kF16, 5, 4500}, {1, 3, 9});
                      every_token_count(trial, {kQ8_0, 200, 45}, {1, 9, 150});
                    }});
  checks.push_back(
      {"matrices with a scale", [](Trial& trial) {
         for (const WeightType type : {kNVFP4, kFp8By32}) {
           const LinearShape shape = {
               .type = type, .outputs = 64, .inputs = 64, .has_bias = true, .has_scale = true};
           every_token_count(trial, shape, {1, 9});
           feed_forward(trial, 3, shape, Activation::kSilu, 0);
           experts(trial, 2, shape, {}, 2);
           experts(trial, 12, shape, {});
         }
       }});
  checks.push_back({"bfloat16 inputs", bfloat_inputs});
  for (const size_t tokens : {1, 3, 21}) {
    const auto add = [&](std::string_view name, const std::function<void(Trial&)>& check) {
      checks.push_back({fmt::format("{}, {} tokens", name, tokens), check});
      if (tokens == 3) checks.back().at_start_up = std::true_type();
    };
    add("projections of one input", [=](Trial& trial) {
      for (const auto kind : {Norm::Kind::kRms, Norm::Kind::kLayer})
        shared_input(trial, tokens, kind);
    });
    add("a matrix for each head", [=](Trial& trial) {
      project_heads(trial, tokens, {kQ8_0, 130, 45}, 6, 6);
      project_heads(trial, tokens, {kQ4_K, 9, 512}, 64, 0);
      project_heads(trial, tokens, {kBF16, 70, 13}, 0, 0);
      project_heads(trial, tokens, {kQ4_0, 70, 32, false, false, false, true}, 4, 2);
    });
    add("feed-forward", [=](Trial& trial) {
      feed_forward(trial, tokens, {kQ4_0, 160, 96}, Activation::kSilu, 0);
      feed_forward(trial, tokens, {kQ5_K, 256, 256}, Activation::kSilu, 1.5f);
      feed_forward(trial, tokens, {kMXFP4, 70, 32}, Activation::kQuickGelu, 0.5f, 1);
      feed_forward(trial, tokens, {kF32, 45, 22, false, true}, Activation::kGelu, 0);
      feed_forward(trial, tokens, {kQ8_0, 45, 22, false, true}, Activation::kSquaredRelu, 0);
      feed_forward(trial, tokens, {kInt4By32, 96, 64, false, true, true}, Activation::kSilu, 0);
      feed_forward(trial, tokens, {kQ8_0, 96, 64, false, true, false, true}, Activation::kSilu, 0);
    });
    add("layers with bfloat16 inputs", [=](Trial& trial) {
      const LinearShape shape = {.type = kBF16, .outputs = 70, .inputs = 45, .takes_bfloat = true};
      project_heads(trial, tokens, shape, 3, 3);
      feed_forward(trial, tokens, shape, Activation::kSilu, 0);
      experts(trial, tokens, shape, {}, 2);
    });
    add("experts", [=](Trial& trial) {
      experts(trial, tokens, {kMXFP4, 96, 64}, {});
      experts(trial, tokens, {kQ4_0, 32, 1100}, {});
      experts(trial, tokens, {kMXFP4, 96, 32, false, true}, kClampedLayer);
      experts(trial, tokens, {kBF16, 24, 40, false, true},
              {.activation = Activation::kSquaredRelu});
      experts(trial, tokens, {kQ8_0, 32, 32, false, true}, kClampedLayer, 3);
    });
  }
  checks.push_back({"a matrix for each head, many tokens", [](Trial& trial) {
                      project_heads(trial, 70, {kQ8_0, 70, 32}, 2, 2);
                      project_heads(trial, 70, {kQ8_0, 5, 32, true}, 2, 0);
                    }});
  checks.push_back({"experts, many tokens", [](Trial& trial) {
                      experts(trial, 230, {kQ4_1, 32, 96, false, true}, {});
                    }});
  checks.push_back({"experts with codebooks", [](Trial& trial) {
                      const WeightType types[] = {kIQ3_S,   kIQ3_XXS, kIQ2_S, kIQ2_XS,
                                                  kIQ2_XXS, kIQ1_S,   kIQ1_M};
                      experts(trial, 6, {types[0], 256, 256},
                              {.activation = Activation::kSquaredRelu}, 1, types);
                    }});
  return checks;
}

}  // namespace lockstep::conformance
