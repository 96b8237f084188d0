#include "cli/terminal/quotation.h"

#include <utf8proc.h>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/json_value.h"

namespace lockstep::cli {

std::string visible(std::string_view text) {
  const std::string plain = printable(text, "\t");
  std::string shown;
  for (size_t at = 0; at < plain.size();) {
    const CodePoint code = decode_at(plain, at);
    const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code.value));
    const bool is_hidden = category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_ZL ||
                           category == UTF8PROC_CATEGORY_ZP;
    shown += is_hidden ? fmt::format("\\u{{{:x}}}", static_cast<uint32_t>(code.value))
                       : plain.substr(at, code.bytes);
    at += code.bytes;
  }
  return shown;
}

std::string quotation(std::string_view text) {
  std::string lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines += fmt::format("  | {}\n", visible(text.substr(start, end - start)));
  }
  return lines;
}

std::string as_ascii_json(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace lockstep::cli
