// Files of JSON records: objects in a row, each on one line or on several, or one array of them.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/json_field.h"
#include "cli/input/text_file.h"

namespace lockstep::cli {

// What ties a result to its record.
struct RecordName {
  size_t number = 0;  // the line on which it begins, or its place in an array; from 1
  std::string id;     // the record's own, as JSON; empty if it has none

  [[nodiscard]] Json json() const;
};

// The first character that is not white space, or zero.
char first_character(std::string_view text);

// Whether `text` is a JSON array, or so like an array of objects or strings that it must be a
// damaged one.
bool is_json_array(std::string_view text);

// Whether the object that `text` begins with spells `key` anywhere. The object may be damaged.
bool first_object_has_key(std::string_view text, std::string_view key);

// The object that `text` begins with, if it is well formed and nothing follows on its last line.
std::optional<JsonField> first_record(std::string_view text);

// Raises if there are no records. A string in an array stands for a record that has it under
// `string_key`. Errors name the file and the record. `check` sees the text of each record, or of
// a whole array, before it is parsed.
void for_each_record(
    const TextFile& file, std::string_view string_key,
    FunctionRef<void(const RecordName&, const JsonField&)> read,
    FunctionRef<void(std::string_view)> check = [](std::string_view) {});

// Raises for a record that has none of the keys which `expectation` lists, and names those it has.
[[noreturn]] void reject_record(const JsonField& record, std::string_view expectation);

}  // namespace lockstep::cli
