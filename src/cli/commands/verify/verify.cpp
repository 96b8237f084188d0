// `lockstep verify`: checks receipts by computing their answers again.
#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/commands/commands.h"
#include "cli/commands/verify/verdict_report.h"
#include "cli/terminal/quotation.h"
#include "library/receipt_json.h"
#include "library/status.h"

namespace lockstep::cli {
namespace {

constexpr size_t kReceiptsAtOnce = 64;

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
    constexpr std::string_view kLeftOut[] = {"--quant",        "--kv",    "--activations",
                                             "--image-tokens", "--draft", "--draft-depth"};
    if (std::ranges::count(kLeftOut, flag) > 0) return;
    command_.add(flag, value_name,
                 flag == "--ctx"
                     ? "The most tokens in a receipt that is checked [the model's context]"
                     : help,
                 set);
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

class Checker {
 public:
  explicit Checker(const VerifyArguments& arguments) : arguments_(arguments) {}

  // What cannot be read does not keep the rest from being checked.
  void attempt(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error&) {
      const Failure failure = current_failure();
      notice(visible(failure.message));
      status_ = failure.status;
    }
  }

  // They all have the same settings.
  void check(std::span<const FoundReceipt> batch) {
    std::vector<const FoundReceipt*> sources;
    std::vector<Receipt> receipts;
    for (const FoundReceipt& found : batch) {
      attempt([&] {
        Receipt receipt = with_subject(found.name, [&] { return read_receipt(found.json); });
        sources.push_back(&found);
        receipts.push_back(std::move(receipt));
      });
    }
    if (receipts.empty()) return;
    open_for(receipts[0]);
    const std::vector<Verdict> verdicts = verdicts_on(receipts);
    const ReportForm form = arguments_.json       ? ReportForm::kJson
                            : arguments_.is_quiet ? ReportForm::kQuiet
                                                  : ReportForm::kFull;
    for (size_t i = 0; i < receipts.size(); ++i) {
      print(verdict_report(form, engine_ ? &*engine_ : nullptr, *sources[i], receipts[i],
                           verdicts[i]));
      if (!verdicts[i].has_passed() && status_ == 0) status_ = kFailedCheckExit;
    }
  }

  [[nodiscard]] int status() const { return status_; }

 private:
  // A model that refuses one receipt's settings may still take the next one's.
  void open_for(const Receipt& receipt) {
    if (std::exchange(settings_, receipt.settings) == receipt.settings) return;
    engine_.reset();
    EngineOptions options = options_for(receipt, arguments_.engine);
    options.draft = "none";
    try {
      engine_.emplace(open_engine(arguments_.model, options));
    } catch (const Error& error) {
      const bool may_be_the_settings =
          receipt.settings != ReceiptSettings() &&
          (error.kind() == ErrorKind::kInvalidArgument || error.kind() == ErrorKind::kUnsupported ||
           error.kind() == ErrorKind::kLimit);
      if (!may_be_the_settings) throw;
      refusal_ =
          fmt::format("the model cannot be opened with the receipt's settings: {}", error.what());
    }
  }

  // A receipt's own `ctx` cannot lift the limit on length, or it could ask for any amount of work.
  std::vector<Verdict> verdicts_on(const std::vector<Receipt>& receipts) {
    std::vector<Verdict> verdicts(receipts.size(), {Verdict::Kind::kNotChecked, refusal_});
    if (!engine_) return verdicts;
    const size_t limit =
        arguments_.engine.context_tokens.value_or(engine_->limits().trained_tokens);
    std::vector<Receipt> admitted;
    std::vector<size_t> places;
    size_t total = 0;
    for (size_t i = 0; i < receipts.size(); ++i) {
      const size_t length = receipts[i].prompt.size() + receipts[i].tokens.size();
      if (length > limit + 1) {
        verdicts[i].message = fmt::format(
            "it has {} tokens, but the limit is {}; --ctx {} allows it", length, limit, length);
        continue;
      }
      admitted.push_back(receipts[i]);
      places.push_back(i);
      total += length;
    }
    const size_t before = engine_->stats().computed_tokens;
    const auto show = [&](size_t done) {
      if (progress_) progress_({"checking", done, total, ProgressUnit::kTokens});
    };
    const std::vector<Verdict> found =
        engine_->verify(admitted, [&] { show(engine_->stats().computed_tokens - before); });
    show(total);
    for (size_t i = 0; i < places.size(); ++i) verdicts[places[i]] = found[i];
    return verdicts;
  }

  const VerifyArguments& arguments_;
  ProgressCallback progress_ = progress_bar();
  std::optional<ReceiptSettings> settings_;  // that the model was last opened with
  std::optional<Engine> engine_;
  std::string refusal_;  // if it could not be
  int status_ = 0;
};

int verify(const VerifyArguments& arguments) {
  if (arguments.files.empty()) fail(ErrorKind::kInvalidArgument, "name a FILE with a receipt");
  Checker checker(arguments);
  std::vector<FoundReceipt> found;
  for (const std::string& path : arguments.files)
    checker.attempt([&] { find_receipts(read_text(path), found); });
  // The model is loaded once for each set of numeric settings, in the order of their first use.
  std::map<std::string, size_t> numbers;
  std::vector<std::vector<FoundReceipt>> groups;
  for (FoundReceipt& each : found) {
    const auto [entry, is_new] =
        numbers.emplace(json_text(member(each.json.value(), "settings")), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(std::move(each));
  }
  for (const std::span<const FoundReceipt> group : groups) {
    for (size_t first = 0; first < group.size(); first += kReceiptsAtOnce)
      checker.check(group.subspan(first, std::min(kReceiptsAtOnce, group.size() - first)));
  }
  return checker.status();
}

}  // namespace

void define_verify(Command& command) {
  command.describe("verify", "Check that the model wrote the answers in receipts",
                   {"lockstep verify MODEL sky.json", "lockstep verify MODEL --quiet receipts/*"});
  VerifyArguments& arguments = command.runs(verify);
  command.model(arguments.model);
  command.several(
      "FILE", arguments.files,
      "Receipts from `run --receipt`, or a server's replies with them; - is standard input");
  command.toggle("--quiet", arguments.is_quiet,
                 "Leave out the settings, the prompt and the answer");
  command.toggle("--json", arguments.json, "Print a line of JSON for each receipt");
  add_parallel_flag(command, arguments.engine);
  CheckerFlags flags(command);
  add_engine_flags(flags, arguments.engine);
}

}  // namespace lockstep::cli
