#include "text/grammar/schema/schema.h"

#include <algorithm>
#include <unordered_map>

#include "base/json_field.h"
#include "base/json_value.h"
#include "text/grammar/automata/pattern.h"
#include "text/grammar/schema/references.h"
#include "text/grammar/schema/refusals.h"
#include "text/grammar/schema/string_formats.h"

namespace lockstep::grammar {
namespace {

// Keywords of any draft that assert something, and that nothing below reads.
constexpr std::string_view kRefusedKeywords[] = {
    "$dynamicRef",      "$recursiveRef", "contains",    "dependencies", "dependentRequired",
    "dependentSchemas", "disallow",      "divisibleBy", "extends",      "if"};

void expect_json(bool holds, std::string_view expected, const Json& found) {
  if (holds) return;
  fail(ErrorKind::kInvalidArgument, "expected {}, found {}", expected, excerpt(json_text(found)));
}

[[noreturn]] void refuse_keyword(std::string_view which = "it") {
  fail(ErrorKind::kUnsupported, "{} cannot be enforced; remove it from the schema", which);
}

const std::string& string_in(const Json& value) {
  expect_json(value.is_string(), "a string", value);
  return value.get_ref<const std::string&>();
}

Number number_in(const Json& value) {
  expect_json(value.is_number(), "a number", value);
  if (value.is_number_float()) return value.get<double>();
  return value.is_number_unsigned() ? Number(value.get<uint64_t>()) : Number(value.get<int64_t>());
}

uint32_t count_in(const Json& value) {
  const Number count = number_in(value);
  expect_json(count >= 0 && count.is_whole(), "a whole number that is not negative", value);
  return static_cast<uint32_t>(std::min<Number>(count, kUnbounded - 1).to_unsigned());
}

Types type_named(const Json& value) {
  for (const auto& [name, types] : kTypeNames) {
    if (name == string_in(value)) return types;
  }
  fail(ErrorKind::kInvalidArgument, "expected the name of a JSON type, found {}",
       excerpt(string_in(value)));
}

bool allows_everything(const Json& schema) {
  return schema.is_boolean() ? schema.get<bool>() : schema.is_object() && schema.empty();
}

}  // namespace

std::string Subschema::place_of(std::string_view keyword) const {
  std::string pointer;
  for (const Subschema* at = this; at != nullptr; at = at->parent) pointer.insert(0, at->path);
  constexpr size_t kShown = 400;
  if (pointer.size() > kShown) pointer = "..." + pointer.substr(pointer.size() - kShown);
  if (keyword.empty()) return "the schema at " + pointer;
  return fmt::format("'{0}' at {1}/{0}", keyword, pointer);
}

// Works through a queue, since references chain to any depth.
class Schema::Reader {
 public:
  Reader(Schema& schema, const Json& document, Nullable nullable, Refusals& refusals,
         Budget& budget)
      : schema_(schema),
        references_(document),
        nullable_(nullable),
        refusals_(refusals),
        budget_(budget) {
    subschema(document, nullptr, "#");
    while (!queue_.empty()) {
      const Pending pending = queue_.front();
      queue_.pop_front();
      is_in_resource_ = pending.is_in_resource;
      if (pending.is_constant) {
        read_constant(*pending.json, *pending.subschema);
      } else {
        is_in_resource_ |= pending.json != &document && starts_resource(*pending.json);
        read(*pending.json, *pending.subschema);
      }
    }
  }

 private:
  struct Pending {
    const Json* json;
    Subschema* subschema;
    bool is_constant;
    bool is_in_resource;  // below an $id, which changes what references mean
  };

  Subschema& add(const Subschema* parent, std::string path = {}) {
    if (schema_.subschemas_.size() == kMaxSubschemas)
      fail(ErrorKind::kLimit, "the schema has more than the limit of {} parts", kMaxSubschemas);
    budget_.spend(8 * Budget::kAllocation + path.size());
    return schema_.subschemas_.emplace_back(Subschema{.parent = parent, .path = std::move(path)});
  }

  const Subschema* subschema(const Json& json, const Subschema* parent, std::string path) {
    Subschema*& known = known_[&json];
    if (known == nullptr) {
      known = &add(parent, std::move(path));
      queue_.push_back({&json, known, false, is_in_resource_});
    }
    return known;
  }

  std::vector<const Subschema*> subschemas(const Json& list, const Subschema& parent,
                                           std::string_view keyword) {
    expect_json(list.is_array(), "a list of schemas", list);
    std::vector<const Subschema*> result;
    for (const Json& item : list)
      result.push_back(subschema(item, &parent, fmt::format("/{}/{}", keyword, result.size())));
    return result;
  }

  const Subschema* constant(const Json& value, const Subschema& parent) {
    Subschema& result = add(&parent);
    queue_.push_back({&value, &result, true, false});
    return &result;
  }

  static Subschema& only_scalars(Subschema& target) {
    target.types = 0;
    target.constrained = kNumber | kString;
    target.numbers.emplace();
    target.strings.emplace();
    return target;
  }

  void allow_scalar(const Json& value, Subschema& target) {
    budget_.spend(Budget::kAllocation);
    if (value.is_string() && target.strings) {
      budget_.spend(string_in(value).size());
      target.types |= kString;
      target.strings->insert(string_in(value));
    } else if (value.is_number() && target.numbers) {
      const Number number = number_in(value);
      target.types |= number.is_whole() ? kInteger : kFraction;
      target.numbers->insert(number);
    } else {
      target.types |= value.is_null() ? kNull : value.get<bool>() ? kTrue : kFalse;
    }
  }

  void read_constant(const Json& value, Subschema& target) {
    if (value.is_array()) {
      target.types = target.constrained = kArray;
      target.item_count.least = target.item_count.most = value.size();
      for (const Json& item : value) target.prefix_items.push_back(constant(item, target));
    } else if (value.is_object()) {
      target.types = target.constrained = kObject;
      target.additional_properties = &only_scalars(add(&target));
      for (const auto& [name, child] : value.get_ref<const Json::object_t&>()) {
        target.property_order.push_back(name);
        target.properties[name] = constant(child, target);
        target.required.insert(name);
      }
    } else {
      allow_scalar(value, only_scalars(target));
    }
  }

  void read(const Json& json, Subschema& target) {
    if (json.is_boolean()) {
      if (!json.get<bool>()) target.types = 0;
      return;
    }
    if (!json.is_object())
      with_subject(target.place_of(""),
                   [&] { expect_json(false, "an object or a boolean", json); });
    // `type` comes first, since it decides whether `format` matters.
    if (json.contains("type")) read_keyword("type", json["type"], json, target);
    for (const auto& [keyword, value] : json.get_ref<const Json::object_t&>()) {
      if (keyword != "type") read_keyword(keyword, value, json, target);
    }
    for (const Json& name : member(json, "required")) {
      if (!target.properties.contains(string_in(name)))
        target.property_order.push_back(string_in(name));
    }
    // Without all the patterns, there is no telling which names are additional.
    if (refusals_.has(target, "patternProperties")) target.additional_properties = nullptr;
  }

  void read_keyword(const std::string& keyword, const Json& value, const Json& json,
                    Subschema& target) {
    budget_.spend(Budget::kAllocation);
    try {
      if (read_for_numbers(keyword, value, json, target)) {
        target.constrained |= kNumber;
      } else if (read_for_strings(keyword, value, target)) {
        target.constrained |= kString;
      } else if (read_for_arrays(keyword, value, json, target)) {
        target.constrained |= kArray;
      } else if (read_for_objects(keyword, value, target)) {
        target.constrained |= kObject;
      } else {
        read_for_any(keyword, value, json, target);
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported)
        fail(error.kind(), "{}: {}", target.place_of(keyword), error.what());
      refuse(target, keyword, error);
    }
  }

  void refuse(Subschema& target, std::string_view keyword, const Error& error) {
    refusals_.add(target, keyword, error.what(), error.kind());
    // Any other keyword, such as `if`, might declare properties.
    if (keyword != "not" && keyword != "unevaluatedProperties") ask_for_more(target);
  }

  static void ask_for_more(Subschema& target) {
    target.asks_for_more = true;
    target.constrained |= kObject;
  }

  static bool read_for_numbers(std::string_view keyword, const Json& value, const Json& json,
                               Subschema& target) {
    NumberRange range;
    // Draft 4 and OpenAPI 3.0 make a bound exclusive with a flag.
    if (keyword == "minimum") {
      range.low = {number_in(value), member(json, "exclusiveMinimum") == true};
    } else if (keyword == "maximum") {
      range.high = {number_in(value), member(json, "exclusiveMaximum") == true};
    } else if (keyword == "exclusiveMinimum" && !value.is_boolean()) {
      range.low = {number_in(value), true};
    } else if (keyword == "exclusiveMaximum" && !value.is_boolean()) {
      range.high = {number_in(value), true};
    } else if (keyword == "multipleOf") {
      const Number multiple = number_in(value);
      expect_json(multiple > 0, "a number above 0", value);
      range.multiple = Multiple::of(multiple);
      if (!range.multiple) refuse_keyword("a multiple with so many digits");
    } else {
      return false;
    }
    target.range.narrow(range);
    return true;
  }

  // Null if the pattern is refused. It has a budget of its own, so that the rest of the schema can
  // go on without it; two such patterns use up the schema's.
  const Automaton* automaton(const std::string& pattern, std::string_view keyword,
                             Subschema& target) {
    if (!schema_.patterns_.contains(pattern) && !pattern_errors_.contains(pattern)) {
      Budget own(kMaxCompileSteps);
      try {
        schema_.patterns_.emplace(pattern, compile_pattern(pattern, own));
      } catch (const Error& error) {
        pattern_errors_.emplace(pattern, error);
      }
      budget_.spend(own.spent() > kMaxCompileSteps ? kMaxCompileSteps / 2 : own.spent());
    }
    const auto known = schema_.patterns_.find(pattern);
    if (known != schema_.patterns_.end()) return &known->second;
    refuse(target, keyword, pattern_errors_.at(pattern));
    return nullptr;
  }

  bool read_for_strings(std::string_view keyword, const Json& value, Subschema& target) {
    if (keyword == "minLength") {
      target.length.least = count_in(value);
    } else if (keyword == "maxLength") {
      target.length.most = count_in(value);
    } else if (keyword == "pattern") {
      target.pattern = automaton(string_in(value), keyword, target);
    } else if (keyword == "format" && (target.types & kString) != 0) {
      const std::optional<StringFormat> format = string_format(string_in(value));
      if (!format) return false;
      target.format = automaton(format->pattern, keyword, target);
      target.format_length = format->max_length;
    } else {
      return false;
    }
    return true;
  }

  bool read_for_arrays(const std::string& keyword, const Json& value, const Json& json,
                       Subschema& target) {
    // Before draft 2020-12, `items` could be a list, and `additionalItems` was for the rest.
    if (keyword == "minItems") {
      target.item_count.least = count_in(value);
    } else if (keyword == "maxItems") {
      target.item_count.most = count_in(value);
    } else if (keyword == "uniqueItems") {
      expect_json(value.is_boolean(), "a boolean", value);
      target.has_unique_items = value.get<bool>();
    } else if (keyword == "prefixItems" ||
               (keyword == "items" && value.is_array() && !json.contains("prefixItems"))) {
      target.prefix_items = subschemas(value, target, keyword);
    } else if (keyword == "items" ||
               (keyword == "additionalItems" && member(json, "items").is_array())) {
      target.items = subschema(value, &target, "/" + keyword);
    } else {
      return false;
    }
    return true;
  }

  bool read_for_objects(const std::string& keyword, const Json& value, Subschema& target) {
    if (keyword == "minProperties") {
      target.property_count.least = count_in(value);
    } else if (keyword == "maxProperties") {
      target.property_count.most = count_in(value);
    } else if (keyword == "properties") {
      expect_json(value.is_object(), "an object", value);
      target.lists_names = true;
      for (const auto& [name, child] : value.get_ref<const Json::object_t&>()) {
        target.property_order.push_back(name);
        target.properties[name] = subschema(child, &target, "/properties/" + pointer_part(name));
      }
    } else if (keyword == "patternProperties") {
      expect_json(value.is_object(), "an object", value);
      target.lists_names = true;
      for (const auto& [pattern, child] : value.get_ref<const Json::object_t&>()) {
        if (const Automaton* names = automaton(pattern, keyword, target)) {
          target.pattern_properties.emplace_back(
              names, subschema(child, &target, "/patternProperties/" + pointer_part(pattern)));
        }
      }
    } else if (keyword == "required") {
      expect_json(value.is_array(), "a list of names", value);
      budget_.spend(value.size() * Budget::kAllocation);
      for (const Json& name : value) target.required.insert(string_in(name));
    } else if (keyword == "additionalProperties") {
      target.additional_properties = subschema(value, &target, "/" + keyword);
    } else if (keyword == "propertyNames") {
      target.property_names = subschema(value, &target, "/" + keyword);
    } else {
      return false;
    }
    return true;
  }

  void read_for_any(const std::string& keyword, const Json& value, const Json& json,
                    Subschema& target) {
    if (keyword == "type") {
      target.types =
          nullable_ == Nullable::kHonoured && member(json, "nullable") == true ? kNull : 0;
      expect_json(value.is_string() || value.is_array(), "a type or a list of types", value);
      for (const Json& name : value) target.types |= type_named(name);
    } else if (keyword == "const") {
      target.all_of.push_back(constant(value, target));
    } else if (keyword == "enum") {
      read_enum(value, target);
    } else if (keyword == "allOf") {
      for (const Subschema* part : subschemas(value, target, keyword))
        target.all_of.push_back(part);
    } else if (keyword == "anyOf") {
      target.any_of.push_back(subschemas(value, target, keyword));
    } else if (keyword == "oneOf") {
      read_one_of(value, json, target);
    } else if (keyword == "$ref") {
      if (is_in_resource_) refuse_keyword("a reference below a nested $id");
      const Referent referent = references_.resolve(string_in(value));
      is_in_resource_ = referent.is_in_resource;
      target.all_of.push_back(subschema(*referent.json, nullptr, referent.pointer));
      is_in_resource_ = false;
    } else if (keyword == "not") {
      if (!allows_everything(value)) refuse_keyword();
      target.any_of.emplace_back();
    } else if (keyword == "unevaluatedItems" || keyword == "unevaluatedProperties") {
      if (!allows_everything(value)) refuse_keyword();
      if (keyword == "unevaluatedProperties") ask_for_more(target);
    } else if (std::ranges::count(kRefusedKeywords, keyword) > 0) {
      refuse_keyword();
    }
  }

  void read_enum(const Json& values, Subschema& target) {
    expect_json(values.is_array(), "a list", values);
    Subschema& scalars = only_scalars(add(&target));
    std::vector<const Subschema*>& branches = target.any_of.emplace_back(1, &scalars);
    for (const Json& value : values) {
      if (value.is_structured()) {
        branches.push_back(constant(value, target));
      } else {
        allow_scalar(value, scalars);
      }
    }
  }

  void read_one_of(const Json& list, const Json& json, Subschema& target) {
    target.one_of = subschemas(list, target, "oneOf");
    expect_json(!list.empty(), "at least one schema", list);
    const Json& name = member(json, "discriminator", "propertyName");
    if (!name.is_string()) return;
    Subschema& requirement = add(&target);
    requirement.constrained = kObject;
    requirement.property_order = {string_in(name)};
    requirement.required = {string_in(name)};
    target.discriminator = &requirement;
  }

  Schema& schema_;
  References references_;
  Nullable nullable_;
  Refusals& refusals_;
  Budget& budget_;
  std::map<std::string, Error> pattern_errors_;
  std::deque<Pending> queue_;
  std::unordered_map<const Json*, Subschema*> known_;
  bool is_in_resource_ = false;
};

Schema::Schema(const Json& document, Nullable nullable, Refusals& refusals, Budget& budget) {
  const Reader reader(*this, document, nullable, refusals, budget);
}

}  // namespace lockstep::grammar
