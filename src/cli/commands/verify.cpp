// `lockstep verify`: checks receipts by computing their answers again.
#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/commands/commands.h"
#include "cli/input/receipt_files.h"
#include "cli/terminal/quotation.h"
#include "library/receipt_json.h"
#include "library/status.h"

namespace lockstep::cli {
namespace {

constexpr size_t kReceiptsAtOnce = 256;

struct VerifyArguments : ModelArguments {
  std::vector<std::string> files;
  bool is_quiet = false;
  bool json = false;
};

// Leaves out the engine flags that a receipt sets, and those for drafts, which a check has none of.
class CheckerFlags final : public Flags {
 public:
  explicit CheckerFlags(Flags& command) : command_(command) {}

  void group(const std::string& heading) override { command_.group(heading); }
  void add(const std::string& flag, const std::string& value_name, const std::string& help,
           const Setter& set) override {
    constexpr std::string_view kLeftOut[] = {
        "--quant", "--kv", "--activations", "--image-tokens", "--ctx", "--draft", "--draft-depth"};
    if (std::ranges::count(kLeftOut, flag) == 0) command_.add(flag, value_name, help, set);
  }
  void repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                const Setter& add_one) override {
    command_.repeated(flag, value_name, help, add_one);
  }
  void set_to(const std::string& flag, bool& target, bool value, const std::string& help) override {
    command_.set_to(flag, target, value, help);
  }

 private:
  Flags& command_;
};

// All that steered the answer besides the prompt. A bias or a schema can force any text, so a pass
// means little without them.
Json steering_of(const Receipt& receipt) {
  Receipt without_images = receipt;
  without_images.images.clear();
  const Json whole = json_of(without_images);
  Json steering = Json::object();
  for (const char* key : {"settings", "sampling", "stop", "grammar"}) {
    if (whole.contains(key)) steering[key] = whole[key];
  }
  return steering;
}

// Nothing unless the engine's tokenizer is known to be the one that the ids are of.
std::optional<std::string> prompt_text(const Engine& engine, const Receipt& receipt,
                                       const Verdict& verdict) {
  if (verdict.kind == Verdict::Kind::kOtherModel) return std::nullopt;
  try {
    return engine.detokenize(receipt.prompt);
  } catch (const Error&) {  // the model has no tokenizer, or not these ids
    return std::nullopt;
  }
}

void report(const VerifyArguments& arguments, const Engine& engine, const NamedReceipt& named,
            const Verdict& verdict) {
  const Receipt& receipt = named.receipt;
  const std::optional<std::string> prompt = prompt_text(engine, receipt, verdict);
  if (arguments.json) {
    Json line = {{"receipt", named.name}};
    line.update(json_of(verdict));
    line.update({{"prompt", prompt ? Json(*prompt) : Json()}, {"text", receipt.text}});
    return print(as_ascii_json(line) + "\n");
  }
  print(fmt::format("{}: {}: {}\n", visible(named.name), verdict.has_passed() ? "passed" : "FAILED",
                    visible(verdict.message)));
  if (arguments.is_quiet || !prompt) return;
  for (const Json steering = steering_of(receipt); const auto& [key, value] : steering.items())
    print(fmt::format("  {}: {}\n", key, visible(spaced_json(value))));
  for (const PromptImage& image : receipt.images) {
    print(fmt::format("  image: {} by {} pixels, with the hash {}\n", image.image.width(),
                      image.image.height(), image.image.hash()));
  }
  print(fmt::format("  prompt:\n{}  {}:\n{}", quotation(*prompt),
                    verdict.has_passed() ? "answer" : "claimed answer", quotation(receipt.text)));
}

// Returns whether all have passed. They all have the same settings.
bool check_group(const VerifyArguments& arguments, std::span<const NamedReceipt> group) {
  EngineOptions options = options_for(group[0].receipt, arguments.engine);
  options.draft = "none";
  Engine engine = open_engine(arguments.model, options);
  const ProgressCallback progress = progress_bar();
  bool have_all_passed = true;
  for (size_t first = 0; first < group.size(); first += kReceiptsAtOnce) {
    const std::span part = group.subspan(first, std::min(kReceiptsAtOnce, group.size() - first));
    std::vector<Receipt> receipts;
    size_t tokens = 0;
    for (const NamedReceipt& each : part) {
      receipts.push_back(each.receipt);
      tokens += each.receipt.prompt.size() + each.receipt.tokens.size();
    }
    const size_t before = engine.stats().computed_tokens;
    const auto show = [&](size_t done) {
      if (progress) progress({"checking", done, tokens, ProgressUnit::kTokens});
    };
    const std::vector<Verdict> verdicts =
        engine.verify(receipts, [&] { show(engine.stats().computed_tokens - before); });
    show(tokens);
    for (size_t i = 0; i < part.size(); ++i) report(arguments, engine, part[i], verdicts[i]);
    have_all_passed &= std::ranges::all_of(verdicts, &Verdict::has_passed);
  }
  return have_all_passed;
}

// A file that cannot be read does not keep the others from being checked.
int verify(const VerifyArguments& arguments) {
  if (arguments.files.empty()) fail(ErrorKind::kInvalidArgument, "name a FILE with a receipt");
  int status = 0;
  std::vector<NamedReceipt> receipts;
  for (const std::string& path : arguments.files) {
    try {
      for_each_receipt(read_text(path),
                       [&](NamedReceipt each) { receipts.push_back(std::move(each)); });
    } catch (const Error&) {
      const Failure failure = current_failure();
      notice(visible(failure.message));
      status = failure.status;
    }
  }
  // The model is loaded once for each set of numeric settings.
  for (auto first = receipts.begin(); first != receipts.end();) {
    const ReceiptSettings settings = first->receipt.settings;
    const auto rest = std::stable_partition(first, receipts.end(), [&](const NamedReceipt& each) {
      return each.receipt.settings == settings;
    });
    if (!check_group(arguments, {first, rest}) && status == 0) status = kFailedCheckExit;
    first = rest;
  }
  return status;
}

}  // namespace

void define_verify(Command& command) {
  command.describe("verify", "Check that the model wrote the answers in receipts",
                   {R"(lockstep run MODEL "Why is the sky blue?" --receipt sky.json)",
                    "lockstep verify MODEL sky.json", "lockstep verify MODEL --quiet receipts/*"});
  VerifyArguments& arguments = command.runs(verify);
  command.model(arguments.model);
  command.several("FILE", arguments.files,
                  "Receipts, or a server's replies that have them; - is standard input");
  command.toggle("--quiet", arguments.is_quiet,
                 "Leave out the settings, the prompt and the answer");
  command.toggle("--json", arguments.json, "Print a line of JSON for each receipt");
  add_parallel_flag(command, arguments.engine);
  CheckerFlags flags(command);
  add_engine_flags(flags, arguments.engine);
}

}  // namespace lockstep::cli
