#include "cli/input/suggestions.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/ascii.h"

namespace lockstep::cli {
namespace {

struct Synonym {
  std::string_view theirs;       // names without their leading dashes, with a space between two
  std::string_view ours;         // the row counts only if this exists; empty for always
  std::string_view advice = {};  // for more than another name
};

// The flags of llama.cpp, and the commonest of vLLM and Ollama. The first row that counts is taken.
constexpr Synonym kFlagSynonyms[] = {
    {"m model hf hfr hf-repo", "MODEL", "give the model with no flag, straight after the command"},
    {"hff hf-file", "MODEL", "name the file's type in MODEL, as in owner/name:Q4_K_M"},
    {"p n-prompt", "--prompt"},
    {"p prompt", "PROMPT", "give the prompt with no flag, after MODEL"},
    {"f prompt-file", "--file"},
    {"f file", "FILE", "give the file with no flag, after MODEL"},
    {"n predict n-predict num-predict max-new-tokens max-length", "--max-tokens"},
    {"n n-gen", "--generate"},
    {"d n-depth", "--depth"},
    {"r repetitions", "--repeat"},
    {"c ctx-size n-ctx num-ctx context context-length max-model-len", "--ctx"},
    {"t tb threads-batch", "--threads"},
    {"b ub batch-size ubatch-size max-num-batched-tokens", "--chunk"},
    {"np max-num-seqs", "--parallel"},
    {"s", "--seed"},
    {"temp", "--temperature"},
    {"repeat-penalty", "--repetition-penalty"},
    {"l", "--logit-bias"},
    {"r reverse-prompt", "--stop"},
    {"sys system-prompt", "--system"},
    {"j jf json-schema json-schema-file grammar grammar-file format", "--schema",
     "did you mean --schema, with a file that holds a JSON Schema?"},
    {"chat-template-file", "--chat-template"},
    {"no-cnv no-conversation", "--raw"},
    {"prompt-cache", "--session"},
    {"slot-save-path", "--cache-dir"},
    {"cram", "--cache-ram"},
    {"ctk ctv cache-type-k cache-type-v kv-cache-dtype", "--kv"},
    {"q quantize quantization", "--quant"},
    {"md model-draft hfd hf-repo-draft", "--draft"},
    {"draft-max draft-n", "--draft-depth"},
    {"a alias served-model-name", "--name"},
    {"v log-verbose", "--verbose"},
    {"o output", "--out"},
    {"ppl-stride", "--stride"},
    {"kl-divergence kl-divergence-base", "--against"},
    {"ngl gpu-layers n-gpu-layers dev", "--device"},
    {"ngl gpu-layers n-gpu-layers", "", "leave it out, since this command runs on the CPU"},
    {"i interactive cnv conversation", "PROMPT", "leave out PROMPT to chat on a terminal"},
    {"jinja", "", "leave it out, since chat templates are always Jinja"},
    {"fa flash-attn cb cont-batching mlock no-mmap no-warmup no-display-prompt", "",
     "leave it out, since Lockstep needs no such setting"},
};

constexpr Synonym kCommandSynonyms[] = {{"chat cli generate complete", "run"},
                                        {"perplexity ppl eval", "score"},
                                        {"embedding embeddings encode", "embed"},
                                        {"rank", "rerank"},
                                        {"download", "pull"},
                                        {"show inspect", "info"},
                                        {"remove delete del uninstall", "rm"},
                                        {"version", "", "did you mean --version?"}};

// The commands of Ollama's and llama.cpp's chats, and others that people try.
constexpr Synonym kChatSynonyms[] = {{"/quit /q", "/bye"},
                                     {"/h /commands", "/help"},
                                     {"/load", "/model"},
                                     {"/reset /new", "/clear"},
                                     {"/regen /regenerate /redo /again", "/retry"},
                                     {"/img /picture", "/image"},
                                     {"/show /settings /verbose", "/set"}};

constexpr Synonym kSettingSynonyms[] = {{"num-predict n-predict max-new-tokens", "max-tokens"},
                                        {"repeat-penalty", "repetition-penalty"},
                                        {"speed stats quiet", "verbose"},
                                        {"wordwrap nowordwrap no-wrap", "wrap"},
                                        {"system", "", "did you mean /system?"},
                                        {"model", "", "did you mean /model?"}};

// "--Top_K=4" and "-top-k" both become "top-k".
std::string bare_name(std::string_view word) {
  word.remove_prefix(std::min(word.size(), word.find_first_not_of('-')));
  std::string name = lower_case(word.substr(0, word.find('=')));
  std::ranges::replace(name, '_', '-');
  return name;
}

// Adding, dropping or changing a letter is one edit, and so is swapping two neighbours.
size_t count_edits(std::string_view from, std::string_view to) {
  std::vector edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      edits[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                              edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

// The names that `name` is nearest to, joined by "or". Those that it abbreviates are nearest.
std::string nearest_names(const std::string& name, std::span<const std::string> known) {
  if (name.size() < 3) return {};
  size_t fewest = name.size() <= 5 ? 1 : 2;
  std::string nearest;
  for (const std::string& each : known) {
    if (each != lower_case(each)) continue;  // a positional argument
    const std::string other = bare_name(each);
    const size_t edits = other.starts_with(name) ? 0 : count_edits(name, other);
    if (edits < fewest) nearest.clear();
    if (edits <= fewest) nearest.append(nearest.empty() ? "" : " or ").append(each);
    fewest = std::min(fewest, edits);
  }
  return nearest;
}

std::string suggest(std::string_view typed, std::span<const std::string> known,
                    std::span<const Synonym> synonyms) {
  constexpr size_t kMaxNameBytes = 64;
  const auto ask = [](std::string_view name) { return fmt::format("did you mean {}?", name); };
  const std::string name = bare_name(typed);
  if (name.empty() || name.size() > kMaxNameBytes || name.find(' ') != name.npos) return {};
  for (const std::string& each : known) {
    if (each == name || each == "--" + name) return ask(each);
  }
  for (const auto& [theirs, ours, advice] : synonyms) {
    const bool counts = ours.empty() || std::ranges::count(known, ours) > 0;
    if (counts && fmt::format(" {} ", theirs).find(" " + name + " ") != std::string::npos)
      return advice.empty() ? ask(ours) : std::string(advice);
  }
  const std::string nearest = nearest_names(name, known);
  return nearest.empty() ? "" : ask(nearest);
}

}  // namespace

std::string suggest_flag(std::string_view typed, std::span<const std::string> flags) {
  return suggest(typed, flags, kFlagSynonyms);
}

std::string suggest_command(std::string_view typed, std::span<const std::string> commands) {
  return suggest(typed, commands, kCommandSynonyms);
}

std::string suggest_chat_command(std::string_view typed, std::span<const std::string> commands) {
  return suggest(typed, commands, kChatSynonyms);
}

std::string suggest_setting(std::string_view typed, std::span<const std::string> settings) {
  return suggest(typed, settings, kSettingSynonyms);
}

}  // namespace lockstep::cli
