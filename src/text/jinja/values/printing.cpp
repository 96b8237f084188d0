#include "text/jinja/values/printing.h"

#include <cmath>

#include "base/error.h"
#include "text/jinja/values/access.h"
#include "text/jinja/values/operators.h"
#include "text/jinja/values/string_algorithms.h"
#include "text/jinja/values/unicode.h"

namespace lockstep::jinja {
namespace {

constexpr size_t kNumberSteps = 8;

// fmt chooses the same digits and the same notation as Python, but leaves out ".0".
std::string spell_float(double value) {
  if (std::isnan(value)) return "nan";
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == kNotFound) text += ".0";
  return text;
}

std::string common_escape(char32_t code) {
  if (code == '\\') return "\\\\";
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return {};
}

template <char32_t kQuote>
std::string python_escape(char32_t code) {
  if (code == kQuote) return "\\" + to_utf8(kQuote);
  if (code != '\\' && is_printable(code)) return {};
  if (std::string common = common_escape(code); !common.empty()) return common;
  const auto number = static_cast<uint32_t>(code);
  if (code <= 0xFF) return fmt::format("\\x{:02x}", number);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

std::string json_escape(char32_t code) {
  if (code == '"') return "\\\"";
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  std::string common = common_escape(code);
  if (common.empty() && code < ' ') return fmt::format("\\u{:04x}", static_cast<uint32_t>(code));
  return common;
}

std::string json_ascii_escape(char32_t code) {
  if (code < 0x7F) return json_escape(code);
  const auto number = static_cast<uint32_t>(code);
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", number);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((number - 0x10000) >> 10),
                     0xDC00 + (number & 0x3FF));
}

void append_quoted(Text& out, const Text& text, std::string_view quote, Respell spell) {
  out.append(quote);
  append_respelled(out, text, spell);
  out.append(quote);
}

class ReprWriter {
 public:
  explicit ReprWriter(Text& out) : out_(out) {}

  void write(const Value& value) {
    // A namespace may hold itself.
    const Nesting nesting(depth_, kMaxValueDepth + 1, "a value");
    if (value.is_number()) out_.charge().budget().spend(kNumberSteps);
    switch (value.kind()) {
      case Kind::kUndefined:
        return out_.append("Undefined");
      case Kind::kNone:
        return out_.append("None");
      case Kind::kBoolean:
        return out_.append(value.is_true() ? "True" : "False");
      case Kind::kInteger:
        return out_.append(std::to_string(value.as_integer()));
      case Kind::kBigInteger:
        return out_.append(value.object<Text>());
      case Kind::kFloat:
        return out_.append(spell_float(value.as_real()));
      case Kind::kString:
        return write_string(value);
      case Kind::kList:
        return write_list("[", value.as_list(), "]");
      case Kind::kTuple:
        return write_list("(", value.as_list(), value.as_list().size() == 1 ? ",)" : ")");
      case Kind::kKeys:
      case Kind::kValues:
      case Kind::kItems:
        out_.append(value.type_name());
        return write_list("([", value.as_list(), "])");
      case Kind::kDict:
        return write_dict("{", value.as_dict(), "}");
      case Kind::kNamespace:
        return write_dict("<Namespace {", value.object<Dict>(), "}>");
      default:
        return out_.append(fmt::format("<{}>", value.type_name()));
    }
  }

 private:
  void write_string(const Value& value) {
    const std::string_view bytes = value.as_bytes();
    if (value.is_markup()) out_.append("Markup(");
    if (bytes.find('\'') != kNotFound && bytes.find('"') == kNotFound) {
      append_quoted(out_, value.as_text(), "\"", python_escape<'"'>);
    } else {
      append_quoted(out_, value.as_text(), "'", python_escape<'\''>);
    }
    if (value.is_markup()) out_.append(")");
  }

  void write_list(std::string_view open, const List& list, std::string_view close) {
    out_.append(open);
    for (const Value& item : list) {
      if (&item != list.begin()) out_.append(", ");
      write(item);
    }
    out_.append(close);
  }

  void write_dict(std::string_view open, const Dict& dict, std::string_view close) {
    out_.append(open);
    for (const Dict::Entry& entry : dict) {
      if (&entry != dict.begin()) out_.append(", ");
      write(entry.key);
      out_.append(": ");
      write(entry.value);
    }
    out_.append(close);
  }

  Text& out_;
  size_t depth_ = 0;
};

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value, size_t level) {
    if (value.is(Kind::kDict)) return write_dict(value.as_dict(), level);
    if (!value.is(Kind::kList) && !value.is(Kind::kTuple)) return write_scalar(value);
    const List& list = value.as_list();
    out_.append("[");
    for (size_t i = 0; i < list.size(); ++i) {
      begin_item(i, level + 1);
      write(list[i], level + 1);
    }
    if (!list.empty()) new_line(level);
    out_.append("]");
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::kString)) {
      append_quoted(out_, value.as_text(), "\"",
                    style_.ensure_ascii ? json_ascii_escape : json_escape);
    } else if (value.is(Kind::kNone)) {
      out_.append("null");
    } else if (value.is(Kind::kBoolean)) {
      out_.append(value.is_true() ? "true" : "false");
    } else if (!value.is_number()) {
      value.fail_expected("a value that JSON can hold");
    } else if (std::isnan(value.as_real())) {
      out_.append("NaN");
    } else if (std::isinf(value.as_real())) {
      out_.append(value.as_real() < 0 ? "-Infinity" : "Infinity");
    } else {
      append_repr(out_, value);
    }
  }

  void write_dict(const Dict& dict, size_t level) {
    Budget& budget = out_.charge().budget();
    std::vector<size_t> order;
    if (style_.sort_keys) order = sorted_order(budget, dict_view(budget, dict, Kind::kKeys), false);
    out_.append("{");
    for (size_t i = 0; i < dict.size(); ++i) {
      const Dict::Entry& entry = dict.begin()[style_.sort_keys ? order[i] : i];
      begin_item(i, level + 1);
      const std::string_view quote = entry.key.is(Kind::kString) ? "" : "\"";
      out_.append(quote);
      write_scalar(entry.key);
      out_.append(quote);
      out_.append(style_.key_separator.as_text());
      write(entry.value, level + 1);
    }
    if (!dict.empty()) new_line(level);
    out_.append("}");
  }

  void begin_item(size_t index, size_t level) {
    if (index > 0) out_.append(style_.item_separator.as_text());
    new_line(level);
  }

  void new_line(size_t level) {
    if (style_.indent.is(Kind::kUndefined)) return;
    out_.append("\n");
    for (size_t i = 0; i < level; ++i) out_.append(style_.indent.as_text());
  }

  Text& out_;
  const JsonStyle& style_;
};

}  // namespace

void append_str(Text& out, const Value& value) {
  if (value.is(Kind::kString)) {
    out.append(value.as_text());
  } else if (!value.is(Kind::kUndefined)) {
    append_repr(out, value);
  }
}

void append_repr(Text& out, const Value& value) { ReprWriter(out).write(value); }

Value to_string(Budget& budget, const Value& value) {
  if (value.is(Kind::kString)) return value;
  Text text(budget);
  append_str(text, value);
  return Value(std::move(text));
}

Value to_json(Budget& budget, const Value& value, const JsonStyle& style) {
  Text text(budget);
  JsonWriter(text, style).write(value, 0);
  return Value(std::move(text));
}

}  // namespace lockstep::jinja
