// The settings that every way of loading a model shares.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

namespace lockstep {

enum class Isa { kScalar, kAvx2, kAvx512, kNeon, kAvxVnni };
enum class Quant { kNone, kQ8_0, kQ4_0 };
enum class KvType { kF16, kF32, kQ8_0, kInt8 };  // kInt8 also computes attention in integers
// What quantised weights are multiplied by. kBF16 leaves that int8, and rounds float weights and
// their inputs to bfloat16.
enum class Activations { kInt8, kF32, kBF16 };

inline constexpr size_t kMaxParallel = 1024;
inline constexpr size_t kMaxDraftDepth = 32;
inline constexpr size_t kMaxChunkTokens = 65536;
inline constexpr size_t kMaxContextTokens = size_t{1} << 24;  // float32 holds each position

struct EngineOptions {
  // The numeric settings, which change the logits.
  Quant quant = Quant::kNone;
  KvType kv = KvType::kF16;
  Activations activations = Activations::kInt8;

  // These change speed and memory, and never a bit of the result. The one exception is that
  // `context_tokens` chooses between the two sets of factors of a model with LongRoPE.
  std::optional<size_t> threads;         // by default, one for each core
  std::optional<Isa> isa;                // by default, the best that the CPU has
  size_t chunk_tokens = 512;             // the most tokens in one step
  std::optional<size_t> context_tokens;  // by default, the model's own
  size_t parallel = 8;                   // requests that run at once; the rest wait
  bool prefix_cache = true;              // whether requests reuse what others have computed
  // For pages of keys and values and running requests' state, and for snapshots, which may have 0.
  // By default they are shares of the memory that is left after the weights.
  std::optional<size_t> cache_bytes;
  std::optional<size_t> snapshot_bytes;
  // For the weights that are held in memory; the others are read from their file at each step. By
  // default all are held if they fit, and otherwise as many as take half of the free memory.
  std::optional<size_t> weight_bytes;
  // What guesses tokens ahead: "auto", "none", "ngram", "mtp", or a drafter's path or hub id.
  std::string draft = "auto";
  std::optional<size_t> draft_depth;  // by default it adapts, at each step

  // Stores that state is written to, and found in again after an eviction or a restart.
  std::optional<std::string> cache_folder;
  size_t cache_folder_bytes = size_t{20} << 30;
  std::optional<std::string> cache_url;  // redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]
  std::chrono::milliseconds cache_timeout = std::chrono::seconds(2);
  std::chrono::seconds cache_expiry = std::chrono::hours(24);  // since an entry's last use

  // Where the model runs: "cpu", "cuda", "cuda:N", or several GPUs as in "cuda:0,1". Like the
  // threads, this changes no bit.
  std::string device = "cpu";
  // How much of each GPU's memory to use; by default, nearly all that is free. Matrices that do not
  // fit run on the CPU.
  std::optional<size_t> gpu_bytes;

  // These two change the logits of prompts with images, and of no others.
  std::optional<std::string> mmproj;   // a GGUF model's vision tower; by default, the one beside it
  std::optional<size_t> image_tokens;  // the most for one image; by default, the checkpoint's

  // Whether drafts may be copied from earlier requests that have no cache salt. The counts of
  // accepted drafts can then reveal one request's text to another, so a server turns this off.
  bool shares_drafts = true;

  [[nodiscard]] bool has_stores() const { return cache_folder || cache_url; }
};

}  // namespace lockstep
