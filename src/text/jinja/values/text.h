// A string that grows within a budget and remembers which of its bytes are literal.
#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "text/jinja/values/budget.h"
#include "text/marked_text.h"

namespace lockstep::jinja {

enum class Origin { kTemplate, kLiteral };

// Holds valid UTF-8. Offsets count bytes.
class Text {
 public:
  explicit Text(Budget& budget) : charge_(budget) {}

  [[nodiscard]] std::string_view bytes() const { return marked_.text; }
  [[nodiscard]] size_t size() const { return marked_.text.size(); }
  [[nodiscard]] Origin origin_at(size_t offset) const;

  void append(std::string_view bytes, Origin origin = Origin::kTemplate);
  // These keep the marks of `source`, which must be another text.
  void append(const Text& source, size_t begin, size_t end);
  void append(const Text& source) { append(source, 0, source.size()); }

  [[nodiscard]] Charge& charge() { return charge_; }
  [[nodiscard]] const MarkedText& marked() const { return marked_; }
  [[nodiscard]] MarkedText release() && { return std::move(marked_); }

 private:
  void mark(size_t begin, size_t end);

  Charge charge_;
  MarkedText marked_;
};

}  // namespace lockstep::jinja
