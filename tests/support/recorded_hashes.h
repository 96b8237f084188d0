// The hashes of tiny models' logits, which every back end, instruction set and compiler must
// reproduce. They are released, so they never change.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/float_hash.h"
#include "support/tiny_model.h"

namespace lockstep {

static_assert(kNumericsVersion == 1, "record the hashes again, once they are shown right");

// Of the logits of random_tokens(tokens, 1).
struct Recording {
  std::string name;
  TinyShape shape;
  ModelOptions options;
  size_t tokens;
  double tolerance;  // relative to the largest logit
  uint64_t hash;
};

inline std::vector<Recording> recordings() {
  const auto wide = [](WeightType type) {
    return TinyShape{.type = type,
                     .width = 256,
                     .hidden = 512,
                     .heads = 4,
                     .kv_heads = 1,
                     .head_width = 64,
                     .layers = 1};
  };
  const TinyShape odd = {.width = 22, .hidden = 45, .heads = 3, .kv_heads = 1, .head_width = 12};
  const TinyShape gpt2 = {.architecture = "gpt2", .kv_heads = 4};
  const ModelOptions exact = {.kv = KvType::kF32};
  const ModelOptions unrounded = {.kv = KvType::kF32, .activations = Activations::kF32};
  return {
      {"F32", wide(WeightType::kF32), exact, 15, 1e-5, 0x436d3a3c17837ac8},
      {"F16", wide(WeightType::kF16), exact, 15, 1e-5, 0x59be437dbe235871},
      {"BF16", wide(WeightType::kBF16), exact, 15, 1e-5, 0xcc4a0408a4863ee6},
      {"Q8_0", wide(WeightType::kQ8_0), exact, 15, 1e-2, 0xcd064bfd38906bd6},
      {"Q4_0", wide(WeightType::kQ4_0), exact, 15, 1e-2, 0x05fa2a5618da8700},
      {"Q6_K", wide(WeightType::kQ6_K), exact, 15, 1e-2, 0xfa79436bb7af9ec3},
      {"Q4_1", wide(WeightType::kQ4_1), exact, 15, 1e-2, 0x3376a4d41f59102e},
      {"Q5_0", wide(WeightType::kQ5_0), exact, 15, 1e-2, 0x83bc659316b63e21},
      {"Q5_1", wide(WeightType::kQ5_1), exact, 15, 1e-2, 0x8126657b222d8b48},
      {"Q2_K", wide(WeightType::kQ2_K), exact, 15, 1e-2, 0x46fc41bce4bc0fc6},
      {"Q3_K", wide(WeightType::kQ3_K), exact, 15, 1e-2, 0xda2bf25a677b5533},
      {"Q4_K", wide(WeightType::kQ4_K), exact, 15, 1e-2, 0x8159712a3374a342},
      {"Q5_K", wide(WeightType::kQ5_K), exact, 15, 1e-2, 0xedcb31de28462eda},
      {"IQ4_NL", wide(WeightType::kIQ4_NL), exact, 15, 1e-2, 0x00e8caa5b3f742e0},
      {"IQ4_XS", wide(WeightType::kIQ4_XS), exact, 15, 1e-2, 0x4136421fe58c6311},
      {"NVFP4", wide(WeightType::kNVFP4), exact, 15, 1e-2, 0x4687a5980ae919ac},
      {"MXFP4", wide(WeightType::kMXFP4), exact, 15, 1e-2, 0x42eeaaf401e2ab88},
      {"IQ3_S", wide(WeightType::kIQ3_S), exact, 15, 1e-2, 0xd980a0010c130fdc},
      {"IQ3_XXS", wide(WeightType::kIQ3_XXS), exact, 15, 1e-2, 0x25c18ce2d0a49483},
      {"IQ2_S", wide(WeightType::kIQ2_S), exact, 15, 1e-2, 0x5ce998aab0a3e0ea},
      {"IQ2_XS", wide(WeightType::kIQ2_XS), exact, 15, 1e-2, 0xc082ab367880cf2d},
      {"IQ2_XXS", wide(WeightType::kIQ2_XXS), exact, 15, 1e-2, 0xe3cc1cf121616f28},
      {"IQ1_S", wide(WeightType::kIQ1_S), exact, 15, 1e-2, 0x663b0029fced4058},
      {"IQ1_M", wide(WeightType::kIQ1_M), exact, 15, 1e-2, 0xfb3ada4cdecba14f},
      {"activations f32", wide(WeightType::kQ4_K), unrounded, 15, 1e-5, 0x37f08796088ce664},
      {"kv f32", odd, exact, 270, 5e-5, 0xfd50de0ff11efb28},
      {"kv f16", odd, {.kv = KvType::kF16}, 270, 3e-3, 0xa18f7c8bb4d618a3},
      {"kv q8_0", odd, {.kv = KvType::kQ8_0}, 270, 5e-2, 0xbc92ee290647aed2},
      {"kv int8", odd, {.kv = KvType::kInt8}, 270, 5e-2, 0xe32a98b37fad07cd},
      {"activations bf16",
       wide(WeightType::kF16),
       {.kv = KvType::kF32, .activations = Activations::kBF16},
       15,
       1e-2,
       0x6d272b4806053e47},
      {"quant q8_0", odd, {Quant::kQ8_0, KvType::kF32}, 15, 5e-2, 0xd97ce22d70a34766},
      {"quant q4_0", odd, {Quant::kQ4_0, KvType::kF32}, 15, 5e-1, 0xbce7f7f8ce1eb09e},
      {"gpt2", gpt2, exact, 40, 1e-5, 0xe5706497bfcefc90},
  };
}

// Of tests/fixtures/int4/gptq-asymmetric, for random_tokens(12, 1).
inline constexpr uint64_t kPackedIntegersHash = 0x7aa139ab4964cb0d;

// Of one of tiny_families(), for random_tokens(kFamilyHashTokens, 1).
inline constexpr size_t kFamilyHashTokens = 70;
inline uint64_t family_hash(const std::string& name) {
  const std::map<std::string, uint64_t> hashes = {
      {"Dense", 0xa1d94dd845ef9542},    {"DeltaNet", 0x6f66d431434204bd},
      {"Mamba", 0x2d6f60205b12f005},    {"Convolution", 0x2f54df361415143a},
      {"Windowed", 0x17df3ad5826c2b99}, {"OnlyWindowed", 0x48f83ca1e5b5f3f2},
      {"Sparse", 0x1fa71ab76fa2ed2f}};
  return hashes.at(name);
}

// A checkpoint in tests/fixtures, which tests/python compares with `transformers`.
struct ArchitectureHash {
  const char* fixture;
  uint64_t hash;

  // The hash of its logits for 40 tokens, which are within every fixture's vocabulary.
  [[nodiscard]] uint64_t compute(const Conditions& conditions) const {
    std::vector<TokenId> tokens = random_tokens(40, 1);
    for (TokenId& token : tokens) token = token_at(index_of(token) % 64);
    const Checkpoint checkpoint = open_checkpoint(std::string(LOCKSTEP_FIXTURES "/") + fixture);
    return hash_of(TinyRunner(checkpoint, {}, conditions).logits(tokens));
  }
};

inline std::vector<ArchitectureHash> architecture_hashes() {
  return {
      {"gguf/deepseek_v3.gguf", 0xdaa67a9d557a61a3},
      {"gguf/gemma2.gguf", 0xf18907de04394bc9},
      {"gguf/glm4_moe_lite.gguf", 0x8e6a425e398544a9},
      {"gguf/gpt_oss.gguf", 0xa477bf17131a979e},
      {"gguf/gpt_oss-blocks.mxfp4.gguf", 0x018c3aaa19a7b7fe},
      {"gguf/gemma4.gguf", 0x71cf1158250b1678},
      {"gguf/gemma4-experts.gguf", 0x75716ba138f42d74},
      {"gguf/gemma4-unified.gguf", 0x2998a9c1f15e67c5},
      {"gguf/granite3.gguf", 0xbcbfe7e2348a3b68},
      {"gguf/granitemoeshared.gguf", 0xd11767919b859cd0},
      {"gguf/lfm2_moe.gguf", 0x2acbda63bd077cd8},
      {"gguf/ministral3.gguf", 0xf8e7c6a04f95f08b},
      {"gguf/muse_glimmer.gguf", 0x6fda3de3f92357f5},
      {"gguf/olmo2.gguf", 0x72089176ccb1796e},
      {"gguf/olmo3.gguf", 0x02734634e4f962e5},
      {"gguf/phi3.gguf", 0xcc0a683f39e05099},
      {"gguf/phi3-longrope.gguf", 0x520160585f6b37ee},
      {"gguf/smollm3.gguf", 0xcb7beab70c1d8a81},
      {"safetensors/lfm3", 0x5e9c8ea7ec2fb399},
      {"safetensors/ministral", 0xe2f3652140473891},
      {"gguf/qwen3_moe.gguf", 0x3b8981658ca0c315},
      {"scaled/fp8", 0xd6483c1d12ba3b44},
      {"scaled/nvfp4.gguf", 0x5be707d8388359b6},
  };
}

}  // namespace lockstep
