// `lockstep run --batch`: an answer for each line of a file.
#include <fmt/core.h>

#include <utility>

#include "base/json_value.h"
#include "cli/commands/in_order.h"
#include "cli/commands/run/answers.h"
#include "cli/commands/run/receipt_file.h"
#include "cli/input/batch_reader.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

// The calls have OpenAI's shape, so that they can go into the messages of a later batch. Their ids
// hold the prompt's length, which differs in each turn of a conversation.
void add_reasoning_and_calls(const std::vector<ReplyPart>& parts, size_t prompt_tokens,
                             Json& object) {
  std::string reasoning;
  Json calls = Json::array();
  for (const ReplyPart& part : parts) {
    if (part.kind == ReplyPart::Kind::kReasoning) reasoning += part.text;
    if (part.kind != ReplyPart::Kind::kCall) continue;
    calls.push_back({{"id", fmt::format("call_{:06}_{:03}", prompt_tokens, calls.size())},
                     {"type", "function"},
                     {"function", {{"name", part.tool}, {"arguments", part.text}}}});
  }
  if (!reasoning.empty()) object["reasoning_content"] = reasoning;
  if (!calls.empty()) object["tool_calls"] = std::move(calls);
}

std::string batch_answer_line(const Engine& engine, const BatchItem& item, Result result) {
  ReplyReader reader(item.request.format);
  std::vector<ReplyPart> parts = reader.push(result.text);
  for (ReplyPart& part : reader.finish(result.finish_reason)) parts.push_back(std::move(part));
  result.text = answer_in(parts);
  Json object = item.name.json();
  if (!item.custom_id.empty()) object["custom_id"] = verbatim_json(item.custom_id);
  if (item.reports_parts) add_reasoning_and_calls(parts, result.prompt_tokens, object);
  return answer_line(std::move(object), engine, item.request, result);
}

}  // namespace

// Every line is checked before any is answered.
int run_batch(const RunArguments& arguments) {
  const TextFile file = read_text(*arguments.batch_file);
  ReceiptFile receipts(arguments.receipt_file);
  RunModel model(arguments, arguments.engine);
  const Batch batch = read_batch(file, model.prompter(), arguments.sampling, arguments.stop);
  size_t prompt_tokens = 0;
  for (const BatchItem& item : batch.items) prompt_tokens += item.request.prompt.size();

  model.load();
  for (const std::string& warning : batch.warnings) notice(file.name + ", " + warning);
  const auto make = [&](size_t index) { return batch.items[index].request; };
  const auto take = [&](size_t index, const Result& result) {
    print(batch_answer_line(model.engine(), batch.items[index], result));
  };
  RequestList work = {batch.items.size(), prompt_tokens, make, take};
  if (receipts.is_wanted()) work.take_receipt = [&](const Receipt& each) { receipts.add(each); };
  run_in_order(model.engine(), work, 32 * arguments.engine.parallel);
  receipts.save();
  model.engine().flush_stores();
  return 0;
}

}  // namespace lockstep::cli
