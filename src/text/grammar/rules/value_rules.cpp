#include "text/grammar/rules/value_rules.h"

#include <algorithm>
#include <set>

#include "text/grammar/automata/pattern.h"
#include "text/grammar/rules/value_count.h"

namespace lockstep::grammar {
namespace {

std::vector<std::string> listed_numbers(const std::vector<Number>& values, bool is_comparable) {
  std::vector<std::string> texts;
  for (const Number value : values) {
    for (std::string& text : spellings_of(value, is_comparable)) texts.push_back(std::move(text));
  }
  return texts;
}

std::string string_text(const std::string& text, const Dialect& dialect) {
  if (dialect.raw_quote.empty()) return json_string(text);
  return fmt::format("{0}{1}{0}", dialect.raw_quote, text);
}

}  // namespace

ValueRules::ValueRules(TextRules& text, Dialect dialect, Refusals& refusals, bool has_any_order)
    : text_(text),
      builder_(text.builder()),
      dialect_(dialect),
      refusals_(refusals),
      has_any_order_(has_any_order),
      writable_(dialect.avoided_tag.empty() ? with_length(0, kUnbounded, builder_.budget())
                                            : avoiding(dialect.avoided_tag)),
      bare_names_(dialect.raw_quote.empty()
                      ? Automaton()
                      : compile_pattern(R"(^[^\s:<{}\[\],"]+$)", builder_.budget())),
      alternatives_(refusals, builder_.budget()),
      comma_(builder_.add_node()) {
  for (const std::string_view separator : dialect.separators)
    writable_ = both(writable_, avoiding(separator), builder_.budget());
  builder_.link(text_.space(builder_.text(comma_, ",")), kReturn);
}

NodeId ValueRules::value(const Conjunction& schemas, Types types, const Subschema* set) {
  builder_.budget().spend(Budget::kAllocation + schemas.size());
  const auto [entry, is_new] = values_.try_emplace({schemas, types, set});
  if (is_new) {
    entry->second = builder_.add_node();
    pending_.emplace_back(entry->second, entry->first);
  }
  return entry->second;
}

void ValueRules::finish() {
  while (!pending_.empty()) {
    const auto [rule, key] = std::move(pending_.back());
    pending_.pop_back();
    add_value(rule, key);
  }
}

void ValueRules::add_value(NodeId rule, const Key& key) {
  const auto& [schemas, types, set] = key;
  Types all_types = 0;
  std::set<NodeId> rules;
  for (const Alternative& alternative : alternatives_.of(schemas, types)) {
    all_types |= alternative.types;
    // An object with any names cannot be compared, so a set of anything does without objects.
    const bool is_anything = alternative.types == kAnyType && alternative.parts.empty();
    for (const Types type : {kNumber, kString, kArray, kObject}) {
      if (set != nullptr && is_anything && type == kObject) continue;
      if ((alternative.types & type) != 0) rules.insert(typed(alternative, type, set));
    }
  }
  add_calls(rule, rules);
  if (dialect_.has_python_words) add_python_words(rule, all_types);
  if (dialect_.has_python_words && set != nullptr) return;
  if ((all_types & kNull) != 0) builder_.link(builder_.text(rule, "null"), kReturn);
  if ((all_types & kFalse) != 0) builder_.link(builder_.text(rule, "false"), kReturn);
  if ((all_types & kTrue) != 0) builder_.link(builder_.text(rule, "true"), kReturn);
}

// Many references to one large `anyOf` share a rule, so that they cost their sum and not their
// product.
void ValueRules::add_calls(NodeId rule, const std::set<NodeId>& callees) {
  constexpr size_t kMostUnshared = 4;  // as a value of any type has
  if (callees.size() > kMostUnshared) {
    const auto [entry, is_new] = unions_.try_emplace(callees);
    if (is_new) entry->second = builder_.add_node();
    builder_.add_call(rule, entry->second, kReturn);
    if (!is_new) return;
    rule = entry->second;
  }
  for (const NodeId callee : callees) builder_.add_call(rule, callee, kReturn);
}

void ValueRules::add_python_words(NodeId from, Types types) {
  if ((types & kNull) != 0) builder_.link(builder_.text(from, "None"), kReturn);
  if ((types & kFalse) != 0) builder_.link(builder_.text(from, "False"), kReturn);
  if ((types & kTrue) != 0) builder_.link(builder_.text(from, "True"), kReturn);
}

NodeId ValueRules::typed(const Alternative& alternative, Types type, const Subschema* set) {
  Conjunction parts = alternative.parts;
  std::erase_if(parts, [&](const Subschema* part) { return (part->constrained & type) == 0; });
  const Types types = alternative.types & type;
  const auto [entry, is_new] = typed_.try_emplace({parts, types, set});
  if (!is_new) return entry->second;
  Budget& budget = builder_.budget();
  return entry->second = type == kNumber   ? number(parts, types, set)
                         : type == kString ? string(parts, set)
                         : type == kArray  ? array(array_constraints(parts, budget), set)
                                           : object(object_constraints(parts, false, budget), set);
}

Automaton ValueRules::comparable_numbers(const Conjunction& parts, Types types) {
  Budget& budget = builder_.budget();
  const auto [range, values] = number_constraints(parts, types, budget);
  return values ? any_of(listed_numbers(*values, true), budget)
                : comparable_spellings(range, budget);
}

NodeId ValueRules::number(const Conjunction& parts, Types types, const Subschema* set) {
  if (set != nullptr) {
    const NodeId rule = builder_.add_node();
    text_.add_bytes(rule, comparable_numbers(parts, types), kReturn, Mark::kInNumber);
    return rule;
  }
  const auto [range, values] = number_constraints(parts, types, builder_.budget());
  return values ? builder_.choice(listed_numbers(*values, false)) : text_.number(range);
}

Strings ValueRules::strings(const Conjunction& parts) {
  Budget& budget = builder_.budget();
  const auto [length, patterns, values] = string_constraints(parts, true, budget);
  if (values) return {both(any_of(*values, budget), writable_, budget)};
  if (length.least > length.most) return {};
  Automaton language = writable_;
  for (const Automaton* pattern : patterns) language = both(language, *pattern, budget);
  if (length.least > 0)
    language = both(language, with_length(length.least, kUnbounded, budget), budget);
  return {std::move(language), length.most};
}

NodeId ValueRules::string(const Conjunction& parts, const Subschema* set) {
  if (const auto values = string_constraints(parts, true, builder_.budget()).values) {
    std::vector<std::string> texts;
    for (const std::string& value : *values) {
      if (writable_.matches(value)) texts.push_back(string_text(value, dialect_));
    }
    return builder_.choice(std::move(texts));
  }
  return quoted(strings(parts), set != nullptr ? Spelling::kComparable : Spelling::kEscaped);
}

NodeId ValueRules::quoted(const Strings& strings, Spelling spelling) {
  const bool is_raw = !dialect_.raw_quote.empty();
  const std::string_view quote = is_raw ? dialect_.raw_quote : "\"";
  return text_.string(strings.language, strings.max_length, is_raw ? Spelling::kRaw : spelling,
                      quote, quote);
}

const Subschema* ValueRules::unique_part(const ArrayConstraints& constraints) {
  if (constraints.count.most < 2) return nullptr;
  for (const Subschema* part : constraints.unique) {
    if (refusals_.has(*part, "uniqueItems")) continue;
    if (has_enough_items(*this, constraints, builder_.budget())) return part;
    refusals_.add(*part, "uniqueItems",
                  "there may be too few different items to reach 'minItems'; lower that");
  }
  return nullptr;
}

NodeId ValueRules::array(const ArrayConstraints& constraints, const Subschema* set) {
  const Counts count = constraints.count;
  const std::vector<Conjunction>& prefix = constraints.prefix;
  const NodeId rule = builder_.add_node({.allowance = count.most, .levels = 1});
  if (count.least > count.most) return rule;
  const Subschema* unique = unique_part(constraints);
  if (set == nullptr) set = unique;
  const auto marked = [&](NodeId from, Mark mark) {
    return unique != nullptr ? builder_.mark(from, mark) : from;
  };
  const NodeId end = builder_.add_node();
  builder_.link(marked(builder_.text(end, "]"), Mark::kItemEnd), kReturn);
  const NodeId comma = builder_.add_node();
  builder_.link(text_.space(marked(builder_.text(comma, ","), Mark::kItemEnd)), kReturn);

  NodeId before = builder_.add_node();
  const NodeId opened = text_.space(marked(builder_.text(rule, "["), Mark::kOpen));
  builder_.link(opened, before, true);
  if (count.least == 0) builder_.link(opened, end);
  // Items have nodes of their own until they are all alike, and the last of these repeats.
  const size_t distinct = std::max<size_t>(prefix.size() + 1, count.least);
  for (size_t i = 0; i < distinct; ++i) {
    const NodeId item = value(i < prefix.size() ? prefix[i] : constraints.rest, kAnyType, set);
    const NodeId after = text_.space(builder_.call(marked(before, Mark::kItemStart), item));
    if (i + 1 >= count.least) builder_.link(after, end);
    if (i + 1 < distinct) before = builder_.add_node();
    builder_.add_call(after, comma, before, true);
  }
  return rule;
}

Automaton ValueRules::names(const ObjectConstraints& constraints) {
  if (constraints.names.empty()) return writable_;
  Budget& budget = builder_.budget();
  Automaton result;
  for (const Alternative& alternative : alternatives_.of(constraints.names, kString)) {
    auto [language, max_length] = strings(alternative.parts);
    if (max_length != kUnbounded)
      language = both(language, with_length(0, max_length, budget), budget);
    result = either(result, language, budget);
  }
  if (!result.is_empty() || !refusals_.may_relax()) return result;
  // pydantic describes the keys of dict[IntEnum, T] as integers. No name is one, so only {} is
  // valid, but it reads their digits.
  for (const Alternative& alternative : alternatives_.of(constraints.names, kInteger)) {
    refusals_.add(*constraints.names[0], "type", "a name cannot be a number");
    const Automaton digits = both(comparable_numbers(alternative.parts, kInteger),
                                  compile_pattern(R"(^-?\d+$)", budget), budget);
    result = either(result, digits, budget);
  }
  return result;
}

uint64_t ValueRules::narrow_others(ObjectConstraints& constraints, const Automaton& names) {
  Budget& budget = builder_.budget();
  std::vector<ObjectConstraints::Others>& others = constraints.others;
  std::erase_if(others, [&](const auto& other) { return alternatives_.of(other.value).empty(); });
  if (others.empty()) return 0;
  std::vector<std::string> declared;
  declared.reserve(constraints.properties.size());
  for (const auto& property : constraints.properties) declared.push_back(property.name);
  const Automaton undeclared = except(names, any_of(declared, budget), budget);
  uint64_t count = 0;
  for (ObjectConstraints::Others& other : others) {
    other.names = both(other.names, undeclared, budget);
    count += count_strings(other.names, kUnbounded, constraints.count.least, budget);
  }
  std::erase_if(others, [](const auto& other) { return other.names.is_empty(); });
  return count;
}

// Equal objects must have their members in the same order, whichever alternative they follow.
void ValueRules::order_for_set(ObjectConstraints& constraints, const Subschema& set) {
  if (!constraints.others.empty()) {
    refusals_.add(set, "uniqueItems",
                  "objects with undeclared names cannot be compared; list their properties");
  }
  for (const auto& property : constraints.properties)
    ranks_.try_emplace({&set, property.name}, ranks_.size());
  std::ranges::sort(constraints.properties, {}, [&](const auto& property) {
    return ranks_.at({&set, property.name});
  });
}

// Continues from the end of a name. Only its colon shows that a bare name has ended.
NodeId ValueRules::member(NodeId name, const Conjunction& schemas, const Subschema* set) {
  const NodeId colon = dialect_.raw_quote.empty()
                           ? builder_.text(text_.space(builder_.mark(name, Mark::kNameEnd)), ":")
                           : builder_.mark(builder_.text(name, ":"), Mark::kNameEnd);
  return text_.space(builder_.call(text_.space(colon), value(schemas, kAnyType, set)));
}

NodeId ValueRules::object(ObjectConstraints constraints, const Subschema* set) {
  Budget& budget = builder_.budget();
  const Automaton allowed_names = names(constraints);
  Members members = {.others = builder_.add_node(),
                     .other_names = narrow_others(constraints, allowed_names),
                     .separator = comma_,
                     .count = constraints.count,
                     .has_any_order = has_any_order_ && set == nullptr};
  if (set != nullptr) order_for_set(constraints, *set);
  for (const auto& [name, schemas, is_required] : constraints.properties) {
    const NodeId rule = builder_.add_node();
    const std::string key = bare_names_.matches(name) ? name : string_text(name, dialect_);
    if (allowed_names.matches(name))
      builder_.link(member(builder_.text(rule, key), schemas, set), kReturn);
    members.declared.push_back({rule, is_required});
  }
  for (const ObjectConstraints::Others& other : constraints.others) {
    const NodeId named = builder_.call(
        members.others, quoted({except(other.names, bare_names_, budget)}, Spelling::kComparable));
    const Automaton bare = both(other.names, bare_names_, budget);
    builder_.add_call(members.others, text_.string(bare, kUnbounded, Spelling::kRaw, "", ""),
                      named);
    builder_.link(member(named, other.value, set), kReturn);
  }

  const NodeId rule = builder_.add_node({.allowance = constraints.count.most, .levels = 1});
  const NodeId end = builder_.add_node();
  builder_.add_bytes(end, '}', '}', kReturn);
  add_members(builder_, text_.space(builder_.text(rule, "{")), members, end);
  return rule;
}

NodeId value_rule(TextRules& text, const Json& document, Dialect dialect, Leniency* leniency) {
  Budget& budget = text.builder().budget();
  Refusals refusals(leniency, budget);
  const Schema schema(document, Nullable::kHonoured, refusals, budget);
  NodeId rule = kReturn;
  refusals.settle(schema.root(), [&] {
    ValueRules values(text, dialect, refusals, false);
    rule = values.value({&schema.root()});
    values.finish();
  });
  return rule;
}

}  // namespace lockstep::grammar
