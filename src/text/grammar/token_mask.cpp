#include "text/grammar/token_mask.h"

#include <algorithm>
#include <optional>

namespace lockstep::grammar {
namespace {

// With more states than this after texts of one length, walking the trie is no slower.
constexpr size_t kMaxFrontier = 24;

void add_once(std::vector<StateId>& states, StateId state) {
  if (std::find(states.begin(), states.end(), state) == states.end()) states.push_back(state);
}

// Adds to `reached` where the byte sequences of `ranges` lead, kDead included.
void add_reached(ParseStates& states, StateId from, std::span<const Range> ranges,
                 std::vector<StateId>& reached) {
  if (ranges.empty() || from == kDead) return add_once(reached, from);
  std::optional<StateId> previous;
  for (uint32_t byte = ranges[0].first; byte <= ranges[0].last; ++byte) {
    const StateId next = states.next(from, byte);
    if (next != previous) add_reached(states, next, ranges.subspan(1), reached);
    if (reached.size() > kMaxFrontier) return;
    previous = next;
  }
}

// The length up to which every text of the group's make may follow, if no longer one may.
std::optional<size_t> deciding_length(ParseStates& states, StateId state, const TokenGroup& group) {
  std::vector<StateId> frontier = {state};
  std::vector<StateId> reached;
  for (size_t length = 0; length < group.longest; ++length) {
    const size_t place = std::min(length, group.characters.size() - 1);
    reached.clear();
    for (const StateId from : frontier) {
      for (const std::vector<Range>& sequence : group.characters[place]) {
        add_reached(states, from, sequence, reached);
        const bool is_mixed = reached.size() > 1 && std::ranges::count(reached, kDead) > 0;
        if (is_mixed || reached.size() > kMaxFrontier) return std::nullopt;
      }
    }
    if (reached[0] == kDead) return length;
    if (place + 1 == group.characters.size() && reached == frontier) break;
    frontier.swap(reached);
  }
  return group.longest;
}

// `path` starts with the state before the token, and has room for one after each byte.
void walk_trie(ParseStates& states, const TokenTrie& trie, StateId* path, uint64_t* mask) {
  const TokenTrie::Branch* branches = trie.branches.data();
  for (size_t i = 0, end = trie.branches.size() - 1; i < end;) {
    const TokenTrie::Branch branch = branches[i];
    const StateId next = states.next(path[branch.depth], branch.byte);
    if (next == kDead) {
      i = branch.after;
      continue;
    }
    path[branch.depth + 1] = next;
    ++i;
    for (uint32_t t = branch.first_token; t < branches[i].first_token; ++t)
      mask[trie.tokens[t] / 64] |= uint64_t{1} << (trie.tokens[t] % 64);
  }
}

}  // namespace

void find_token_mask(ParseStates& states, StateId state, const TokenIndex& tokens,
                     std::vector<uint64_t>& mask) {
  mask.assign(tokens.mask_words(), 0);
  std::vector<StateId> path(tokens.longest_bytes() + 1, state);
  for (const TokenGroup& group : tokens.groups()) {
    const std::optional<size_t> length = deciding_length(states, state, group);
    if (!length) {
      walk_trie(states, group.trie, path.data(), mask.data());
    } else if (*length > 0) {
      const std::span<const uint64_t> short_enough = tokens.up_to(*length);
      for (size_t word = 0; word < short_enough.size(); ++word)
        mask[word] |= group.mask[word] & short_enough[word];
    }
  }
  walk_trie(states, tokens.ungrouped(), path.data(), mask.data());
}

}  // namespace lockstep::grammar
