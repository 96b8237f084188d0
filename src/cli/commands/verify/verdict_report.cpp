#include "cli/commands/verify/verdict_report.h"

#include <optional>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/terminal/quotation.h"
#include "library/receipt_json.h"

namespace lockstep::cli {
namespace {

// All that steered the answer besides the prompt's text. A bias or a schema can force any answer,
// so a pass means little without them.
Json steering_of(Receipt receipt) {
  Json images = Json::array();
  for (const PromptImage& each : std::exchange(receipt.images, {})) {
    images.push_back({{"width", each.image.width()},
                      {"height", each.image.height()},
                      {"hash", each.image.hash()}});
  }
  const Json whole = json_of(receipt);
  Json steering = Json::object();
  for (const char* key : {"settings", "sampling", "stop", "grammar"}) {
    if (whole.contains(key)) steering[key] = whole[key];
  }
  if (!images.empty()) steering["images"] = std::move(images);
  return steering;
}

struct ShownPrompt {
  std::optional<std::string> text;
  bool is_usual = true;  // whether that text gives the same ids again
};

// It has no text unless the engine's tokenizer is known to be the one that the ids are of.
ShownPrompt shown_prompt(const Engine* engine, const Receipt& receipt, const Verdict& verdict) {
  if (engine == nullptr || verdict.kind == Verdict::Kind::kOtherModel) return {};
  try {
    const std::string text = engine->detokenize(receipt.prompt);
    return {text, engine->tokenize(text) == receipt.prompt};
  } catch (const Error&) {  // the model has no tokenizer, or not these ids
    return {};
  }
}

}  // namespace

std::string verdict_report(ReportForm form, const Engine* engine, const FoundReceipt& found,
                           const Receipt& receipt, const Verdict& verdict) {
  std::string report = fmt::format(
      "{}: {}: {}{}\n", visible(found.name), verdict.has_passed() ? "passed" : "FAILED",
      visible(verdict.message),
      found.is_in_reply && verdict.has_passed() ? "; the reply around the receipt was not checked"
                                                : "");
  if (form == ReportForm::kQuiet) return report;

  const ShownPrompt prompt = shown_prompt(engine, receipt, verdict);
  const Json steering = steering_of(receipt);
  if (form == ReportForm::kJson) {
    Json line = {{"receipt", found.name}};
    line.update(json_of(verdict));
    line.update(steering);
    line.update({{"prompt", prompt.text ? Json(*prompt.text) : Json()},
                 {"has_usual_ids", prompt.is_usual},
                 {"text", receipt.text}});
    return as_ascii_json(line) + "\n";
  }
  for (const auto& [key, value] : steering.items())
    report += fmt::format("  {}: {}\n", key, visible(spaced_json(value)));
  if (prompt.text) {
    report += fmt::format("  prompt{}:\n{}",
                          prompt.is_usual ? "" : ", whose ids are not the usual ones for this text",
                          quotation(*prompt.text));
  }
  return report + fmt::format("  {}:\n{}", verdict.has_passed() ? "answer" : "claimed answer",
                              quotation(receipt.text));
}

}  // namespace lockstep::cli
