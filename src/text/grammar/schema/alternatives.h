// Multiplying out $ref, allOf, anyOf and oneOf, into alternatives that have only plain keywords.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "text/grammar/schema/constraints.h"
#include "text/grammar/schema/refusals.h"

namespace lockstep::grammar {

struct Alternative {
  struct Choice {
    const Subschema* owner;  // of a oneOf
    size_t branch;
  };

  Types types = kAnyType;
  Conjunction parts;
  std::vector<Choice> choices;
  bool is_left_out = false;  // since it takes a branch that cannot be enforced
};

class Alternatives {
 public:
  using List = std::vector<Alternative>;

  Alternatives(Refusals& refusals, Budget& budget) : refusals_(refusals), budget_(budget) {}

  // A value of `types` that fits one of these fits `schemas`. Refuses a oneOf of which such a value
  // might fit two branches.
  List of(const Conjunction& schemas, Types types = kAnyType);
  // A value that fits `schemas` fits one of these, which read oneOf as anyOf and leave nothing out.
  List expanded(const Conjunction& schemas, Types types = kAnyType);

 private:
  const List& expanded(const Subschema& schema, size_t depth);
  List crossed(const List& left, const List& right);
  void append(List& list, Alternative alternative);

  void check_exclusive(const Alternative& alternative);
  // These return false unless they find a proof within `depth` levels of nested values.
  bool is_impossible(const Alternative& alternative, size_t depth);
  bool is_impossible(const Conjunction& schemas, size_t depth);
  bool has_no_array(const Conjunction& parts, size_t depth);
  bool has_no_object(const Conjunction& parts, size_t depth);

  Refusals& refusals_;
  Budget& budget_;
  std::unordered_map<const Subschema*, std::optional<List>> known_;  // nothing while under way
};

}  // namespace lockstep::grammar
