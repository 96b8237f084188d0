// Small random models, written as GGUF, and the logits that they give.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cpu/isa.h"
#include "models/runner.h"
#include "support/gguf_writer.h"
#include "support/temp_folder.h"

namespace lockstep {

struct TinyShape {
  std::string architecture = "qwen3";  // or gpt2, qwen35, qwen4exp, granitehybrid, lfm2 or gemma3
  WeightType type = WeightType::kF32;
  size_t width = 32;
  size_t hidden = 96;
  size_t heads = 4;
  size_t kv_heads = 2;
  size_t head_width = 8;
  size_t layers = 2;
  size_t context = 1024;
  size_t window = 8;  // for gemma3
  // Every so many layers is full attention, in the families that have another kind.
  size_t period = 2;
  std::optional<size_t> broken_position;  // for gpt2: its embedding is NaN
};

inline constexpr size_t kTinyTaps = 4;
inline constexpr size_t kTinyVocabulary = 70;
inline constexpr double kTinyEpsilon = 1e-6;
inline constexpr double kTinyRotaryBase = 10000;

// The weights depend on the shape alone, on every machine.
class TinyCheckpoint {
 public:
  explicit TinyCheckpoint(TinyShape tiny_shape = {});

  TinyShape shape;
  std::map<std::string, std::vector<float>> values;  // each tensor's, decoded
  Checkpoint checkpoint;

 private:
  void add(const std::string& name, const std::vector<size_t>& extents, float magnitude);
  void add_linear(const std::string& name, size_t outputs, size_t inputs);
  void add_norm(const std::string& name, size_t count);
  void add_tensor(const std::string& name, const std::vector<size_t>& extents, WeightType type,
                  std::span<const std::byte> bytes);
  void add_settings();
  void add_attention(const std::string& block);
  void add_recurrent(const std::string& block);
  void add_block(size_t index);
  void add_stream_mixer(const std::string& module, bool injects);
  void add_streamed_block(size_t index);
  void add_ngram_embedding(const std::string& block);

  TempFolder folder_;
  GgufWriter writer_;
};

std::vector<TokenId> random_tokens(size_t count, uint64_t seed);

// A model of each kind, for tests that must hold on all of them.
struct TinyFamily {
  std::string name;
  TinyShape shape;
  KvType kv = KvType::kF16;
};
std::vector<TinyFamily> tiny_families();

// Everything that must not change a bit.
struct Conditions {
  Isa isa = best_isa();
  size_t threads = 1;
  size_t chunk = 1024;
  std::shared_ptr<Backend> backend;  // by default the CPU's, with that instruction set and threads
  // They share evenly the blocks that can leave the first.
  std::vector<std::shared_ptr<Backend>> further_backends;
};

// Plans a model on each of the conditions' back ends, spreads it over them, and loads it.
Model load_under(const Conditions& conditions, FunctionRef<Model(std::shared_ptr<Backend>)> plan);

// A loaded model with its own threads and pages.
class TinyRunner {
 public:
  TinyRunner(const Checkpoint& checkpoint, const ModelOptions& options,
             const Conditions& conditions);
  explicit TinyRunner(const TinyCheckpoint& tiny, const ModelOptions& options = {},
                      const Conditions& conditions = {})
      : TinyRunner(tiny.checkpoint, options, conditions) {}

  // Appends the tokens in chunks, and returns all their logits.
  std::vector<float> logits(Sequence& sequence, std::span<const TokenId> tokens);
  // From a new sequence.
  std::vector<float> logits(std::span<const TokenId> tokens);

  Model model;
  StatePools pools;
  Runner runner;
};

}  // namespace lockstep
