// `lockstep logits`.
#include <fmt/core.h>

#include "base/atomic_file.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/values/values.h"
#include "engine/runtime.h"

namespace lockstep::cli {
namespace {

// NumPy's format 1.0: a magic string, a length, and a dictionary padded to a multiple of 64 bytes.
std::string npy_header(size_t rows, size_t columns) {
  constexpr size_t kDictionaryBytes = 118;
  const std::string dictionary =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(kDictionaryBytes) + '\0' +
         fmt::format("{:<{}}\n", dictionary, kDictionaryBytes - 1);
}

}  // namespace

int logits(const Arguments& arguments) {
  const std::string& list = arguments.logits.tokens;
  const std::vector<TokenId> tokens = parse_tokens(
      "--tokens", list.starts_with('@') ? read_text_file(list.substr(1), kMaxInputBytes) : list);
  const size_t rows = std::min(tokens.size(), arguments.logits.keep.value_or(tokens.size()));

  Runtime runtime(open_model(arguments.model), arguments.engine);
  require_known_tokens(runtime.model(), tokens);
  runtime.require_room(tokens.size(), "the list has");
  AtomicFile out(arguments.logits.out);
  const ProgressCallback progress = progress_bar();
  runtime.load(progress);

  out.write(npy_header(rows, runtime.model().vocabulary));
  const auto write_row = [&](const LogitsRow& row) {
    const std::span<const float> values = row.checked();
    out.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  };
  const auto report = [&](size_t done) {
    if (progress) progress({"prompt", done, tokens.size(), ProgressUnit::kTokens});
    return true;
  };
  Sequence sequence(runtime.pages());
  runtime.extend(sequence, tokens, rows, write_row, report);
  report(tokens.size());
  out.commit();
  return 0;
}

}  // namespace lockstep::cli
