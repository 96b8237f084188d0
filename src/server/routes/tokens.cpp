// POST /tokenize, /detokenize and /apply-template, with the fields of both llama.cpp's and vLLM's.
#include "base/json_value.h"
#include "server/routes/encoding.h"
#include "server/routes/openai_common.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep::server {
namespace {

JsonField text_to_tokenize(const JsonField& body) {
  return body["content"].otherwise(body["text"]).otherwise(body["prompt"]);
}

std::optional<bool> adds_special_tokens(const JsonField& body) {
  return body["add_special_tokens"].otherwise(body["add_special"]).flag();
}

std::vector<TokenId> tokens_of_text(const JsonField& body, const Tokenizer& tokenizer,
                                    const TokenLimit& limit) {
  const JsonField given = text_to_tokenize(body);
  const std::string& text = given.text();
  // A prompt gets the tokens that it would in a completion.
  const bool is_prompt = body["prompt"].is_text();
  return adds_special_tokens(body).value_or(is_prompt) ? tokenizer.encode_prompt(text, limit)
                                                       : tokenizer.encode(text, limit);
}

// Millions of ids are far smaller as text than as JSON values.
http::Response token_list_reply(std::span<const TokenId> tokens, size_t context_tokens) {
  std::string list = "[";
  for (const TokenId token : tokens)
    list.append(list.size() > 1 ? ", " : "").append(std::to_string(index_of(token)));
  return {.body = spaced_json({{"tokens", verbatim_json(list += ']')},
                               {"count", tokens.size()},
                               {"max_model_len", context_tokens}})};
}

}  // namespace

http::Response tokenize_text(const Call& call) {
  const Engine& engine = call.dispatcher.engine();
  return token_list_reply(call.body["messages"]
                              ? read_chat(call).take_request().prompt
                              : tokens_of_text(call.body, engine.tokenizer(), call.limits.text),
                          engine.limits().context_tokens);
}

http::Response apply_template(const Call& call) {
  const std::vector<TokenId> prompt = read_chat(call).take_request().prompt;
  return {.body = spaced_json({{"prompt", call.dispatcher.engine().detokenize(prompt)}})};
}

// By default the tokens are those that would be embedded, so that the count compares with the
// limit.
http::Response tokenize_for_encoder(const EncoderCall& call) {
  const Encoder& encoder = call.dispatcher.encoder();
  const size_t context = encoder.info().max_tokens;
  try {
    const TokenLimit limit = PromptLimits::of(PromptUse::kCount, context).text;
    MarkedText text;
    text.append_literal(text_to_tokenize(call.body).text());
    std::vector<TokenId> tokens = encoder.tokenizer().encode(text, limit);
    if (adds_special_tokens(call.body).value_or(true))
      tokens = encoder.tokenizer().frame(tokens).tokens;
    return token_list_reply(tokens, context);
  } catch (const TooManyTokens& error) {
    throw too_many_tokens(error.at_least, context, false);
  }
}

// A few ids can stand for much text, so it is first measured a block at a time.
http::Response detokenize_ids(const Call& call) {
  constexpr size_t kBlockTokens = 4096;
  const Engine& engine = call.dispatcher.engine();
  const std::vector<TokenId> tokens = call.body["tokens"].tokens();
  ReplyBudget budget(call.dispatcher.options().reply_bytes);
  for (size_t end = kBlockTokens; end < tokens.size(); end += kBlockTokens) {
    const auto block = std::span(tokens).subspan(end - kBlockTokens, kBlockTokens);
    budget.spend(2 * json_string(engine.detokenize(block)).size());
  }
  const std::string text = json_string(engine.detokenize(tokens));
  return {.body = fmt::format(R"({{"content": {0}, "prompt": {0}}})", text)};
}

}  // namespace lockstep::server
