// How much of an agents' workload a hybrid computes, against the tokens that were really new.
#include <iostream>

#include "state/prefix_tree.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

// Three agents share a system prompt of 1,400 tokens, and take four turns each of about 120. The
// replies of 60 come back reworded. Then one regenerates its last answer, one edits its second
// message, and one changes the system prompt's last line. No token marks a message's end.
class AgentTrace {
 public:
  explicit AgentTrace(Engine& engine) : engine_(engine) {
    const std::vector<TokenId> system = fresh(1400);
    std::vector<std::vector<TokenId>> histories(3, system);
    std::vector<std::vector<TokenId>> prompts(3);
    std::vector<size_t> second_message(3);
    for (size_t turn = 0; turn < 4; ++turn) {
      for (size_t agent = 0; agent < 3; ++agent) {
        if (turn == 1) second_message[agent] = histories[agent].size();
        prompts[agent] = joined(histories[agent], fresh(110 + random_.below(21)));
        const std::vector<TokenId> answered = send(prompts[agent]);
        const size_t verbatim = prompts[agent].size() + random_.below(10);
        histories[agent] = branched(answered, verbatim, answered.size() - verbatim);
      }
    }
    send(prompts[0]);
    send(branched(prompts[1], second_message[1] + 40, 80));
    std::copy_n(branched(system, 1385, 15).begin(), 1400, prompts[2].begin());
    send(prompts[2]);
  }

  size_t computed = 0;
  size_t unseen = 0;

 private:
  std::vector<TokenId> fresh(size_t count) { return random_tokens(count, random_.bits()); }

  // Returns the prompt with its reply.
  std::vector<TokenId> send(const std::vector<TokenId>& prompt) {
    const Result result = engine_.submit(request_for(prompt, 60)).wait();
    size_t seen = 0;
    for (const std::vector<TokenId>& earlier : sent_)
      seen = std::max(seen, common_prefix(earlier, prompt));
    unseen += prompt.size() - seen;
    computed += result.prompt_tokens - result.cached_tokens;
    return sent_.emplace_back(joined(prompt, result.tokens));
  }

  Engine& engine_;
  Random random_{1};
  std::vector<std::vector<TokenId>> sent_;
};

TEST(Agents, AHybridComputesLittleMoreThanTheNewTokens) {
  const TinyCheckpoint tiny({.architecture = "qwen35", .context = 4096});
  const size_t snapshot = inspect_model(tiny.checkpoint, {}).state.recurrent_bytes;
  for (const size_t snapshots : {1000, 16}) {
    Engine engine(tiny.checkpoint.path.string(),
                  {.cache_bytes = kAmpleBytes, .snapshot_bytes = snapshots * snapshot});
    const AgentTrace trace(engine);
    std::cout << "with room for " << snapshots << " snapshots: " << trace.computed
              << " prompt tokens computed, " << trace.unseen << " new\n";
    EXPECT_LE(trace.computed * 100, trace.unseen * 115);
  }
}

}  // namespace
}  // namespace lockstep
