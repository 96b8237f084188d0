#include "text/grammar/schema/alternatives.h"

#include <algorithm>

namespace lockstep::grammar {
namespace {

constexpr size_t kProofDepth = 3;

}  // namespace

std::vector<Alternative> Alternatives::of(const Conjunction& schemas, Types types) {
  List list = expanded(schemas, types);
  std::erase_if(list, [](const Alternative& alternative) { return alternative.is_left_out; });
  for (Alternative& alternative : list) {
    for (const Alternative::Choice& choice : alternative.choices)
      conjoin(alternative.parts, choice.owner->discriminator, budget_);
    check_exclusive(alternative);
  }
  return list;
}

void Alternatives::append(List& list, Alternative alternative) {
  budget_.spend(Budget::kAllocation + alternative.parts.size() + 2 * alternative.choices.size());
  if (list.size() == kMaxAlternatives) {
    fail(ErrorKind::kLimit,
         "a value has more than the limit of {} alternatives; simplify the schema",
         kMaxAlternatives);
  }
  list.push_back(std::move(alternative));
}

Alternatives::List Alternatives::crossed(const List& left, const List& right) {
  budget_.spend(1 + left.size() * right.size());
  List result;
  for (const Alternative& a : left) {
    for (const Alternative& b : right) {
      if ((a.types & b.types) == 0) continue;
      Alternative joined = a;
      joined.types &= b.types;
      joined.is_left_out |= b.is_left_out;
      for (const Subschema* part : b.parts) conjoin(joined.parts, part, budget_);
      joined.choices.insert(joined.choices.end(), b.choices.begin(), b.choices.end());
      append(result, std::move(joined));
    }
  }
  return result;
}

const Alternatives::List& Alternatives::expanded(const Subschema& schema, size_t depth) {
  const auto [entry, is_new] = known_.try_emplace(&schema);
  std::optional<List>& known = entry->second;
  if (known) return *known;
  if (!is_new) {
    fail(ErrorKind::kInvalidArgument, "{} leads back to itself by '$ref', with no value between",
         schema.place_of(""));
  }
  if (depth > kMaxReferenceDepth) {
    fail(ErrorKind::kLimit, "{} is behind more than the limit of {} references and combinations",
         schema.place_of(""), kMaxReferenceDepth);
  }
  List list;
  if (schema.types != 0)
    list.push_back({schema.types, schema.constrained != 0 ? Conjunction{&schema} : Conjunction{}});
  for (const Subschema* part : schema.all_of) list = crossed(list, expanded(*part, depth + 1));
  const auto choose = [&](const std::vector<const Subschema*>& branches, bool is_exclusive) {
    List options;
    for (size_t i = 0; i < branches.size(); ++i) {
      for (Alternative option : expanded(*branches[i], depth + 1)) {
        if (is_exclusive) option.choices.push_back({&schema, i});
        option.is_left_out |= refusals_.is_left_out(*branches[i]);
        append(options, std::move(option));
      }
    }
    list = crossed(list, options);
  };
  for (const std::vector<const Subschema*>& branches : schema.any_of) choose(branches, false);
  if (!schema.one_of.empty()) choose(schema.one_of, true);
  return known.emplace(std::move(list));
}

Alternatives::List Alternatives::expanded(const Conjunction& schemas, Types types) {
  List list = {{types}};
  for (const Subschema* schema : schemas) list = crossed(list, expanded(*schema, 0));
  return list;
}

void Alternatives::check_exclusive(const Alternative& alternative) {
  const List chosen = {{alternative.types, alternative.parts}};
  for (const auto& [owner, branch] : alternative.choices) {
    for (size_t other = 0; other < owner->one_of.size(); ++other) {
      if (other == branch || refusals_.has(*owner, "oneOf")) continue;
      for (const Alternative& overlap : crossed(chosen, expanded(*owner->one_of[other], 0))) {
        if (is_impossible(overlap, kProofDepth)) continue;
        refusals_.add(*owner, "oneOf",
                      fmt::format("a value might fit both branch {} and branch {}; use anyOf, or "
                                  "tell them apart by type or by a required property with a const",
                                  branch, other));
      }
    }
  }
}

bool Alternatives::is_impossible(const Conjunction& schemas, size_t depth) {
  return std::ranges::all_of(expanded(schemas), [&](const Alternative& alternative) {
    return is_impossible(alternative, depth);
  });
}

bool Alternatives::is_impossible(const Alternative& alternative, size_t depth) {
  const Types types = alternative.types;
  const Conjunction& parts = alternative.parts;
  if ((types & (kNull | kBoolean)) != 0) return false;
  if ((types & kNumber) != 0) {
    const NumberConstraints number = number_constraints(parts, types, budget_);
    if (number.values ? !number.values->empty() : !number.range.is_empty()) return false;
  }
  if ((types & kString) != 0) {
    // Validators need not assert formats, so a format cannot prove that two branches differ.
    const StringConstraints string = string_constraints(parts, false, budget_);
    if (string.values ? !string.values->empty() : string.length.least <= string.length.most)
      return false;
  }
  return ((types & kArray) == 0 || has_no_array(parts, depth)) &&
         ((types & kObject) == 0 || has_no_object(parts, depth));
}

bool Alternatives::has_no_array(const Conjunction& parts, size_t depth) {
  const ArrayConstraints array = array_constraints(parts, budget_);
  if (array.count.least > array.count.most) return true;
  if (depth == 0) return false;
  for (size_t i = 0; i < array.count.least && i <= array.prefix.size(); ++i) {
    if (is_impossible(i < array.prefix.size() ? array.prefix[i] : array.rest, depth - 1))
      return true;
  }
  return false;
}

bool Alternatives::has_no_object(const Conjunction& parts, size_t depth) {
  // Search shallowly first, because the conflict is nearly always near the top.
  for (size_t deeper = 0; deeper < depth; ++deeper) {
    for (const Subschema* part : parts) {
      for (const std::string& name : part->required) {
        if (is_impossible(property_value(parts, name, budget_), deeper)) return true;
      }
    }
  }
  return false;
}

}  // namespace lockstep::grammar
