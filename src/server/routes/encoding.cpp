#include "server/routes/encoding.h"

#include "base/ascii.h"
#include "base/cancellation.h"
#include "base/encoding/base64.h"
#include "base/error.h"
#include "base/json_value.h"
#include "server/api_error.h"

namespace lockstep::server {
namespace {

constexpr size_t kMaxEncoderInputs = 1 << 14;
constexpr size_t kMaxEncoderTokens = 1 << 22;
constexpr size_t kMaxEncoderBodyValues = 1 << 18;
constexpr size_t kEncodedItemBytes = 64;  // beside its vector or its text

// LangChain sends the ids of OpenAI's own tokenizer, which would embed as nonsense here.
ApiError token_ids_refusal() {
  return {400,
          "input has token ids, which are probably another tokenizer's; send text instead. In "
          "LangChain, pass check_embedding_ctx_length=False to OpenAIEmbeddings. If the ids are "
          "this model's, start the server with --allow-token-ids",
          "invalid_value", "input"};
}

std::vector<JsonField> inputs_in(const JsonField& list) {
  std::vector<JsonField> items = list.items();
  if (items.size() > kMaxEncoderInputs)
    list.reject(fmt::format("a list of at most {} items", kMaxEncoderInputs));
  return items;
}

bool wants_truncation(const JsonField& given) {
  if (!given.is_text()) return *given.flag();
  const std::string word = lower_case(given.text());
  if (word == "start" || word == "left") given.refuse("only a text's end can be cut off");
  if (word != "end" && word != "right" && word != "none") given.reject("true, false, END or NONE");
  return word != "none";
}

// Cohere's, Voyage's and Jina's kinds of input, as prompts' names. Their kinds that compare like
// with like get the default, unless the model has a prompt of that name.
std::optional<std::string> prompt_name_of(const JsonField& body, const EncoderInfo& info) {
  if (body["prompt_name"]) return body["prompt_name"].text();
  const JsonField kind = body["input_type"].otherwise(body["task"]);
  if (!kind) return std::nullopt;
  if (info.prompts.contains(kind.text())) return kind.text();
  if (kind.is_among(R"(["search_query", "retrieval.query"])")) return "query";
  if (kind.is_among(R"(["search_document", "passage", "retrieval.passage"])")) return "document";
  if (kind.is_among(R"(["classification", "clustering", "text-matching", "separation"])"))
    return std::nullopt;
  return kind.text();
}

std::string base64_of(std::span<const float> values) {
  return to_base64({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace

EncodeOptions read_encode_options(const EncoderCall& call) {
  const JsonField& body = call.body;
  EncodeOptions options = {.prompt_name = prompt_name_of(body, call.dispatcher.encoder().info()),
                           .truncates = call.dispatcher.options().truncates,
                           .max_total_tokens = kMaxEncoderTokens};
  if (const JsonField prompt = body["prompt"].otherwise(body["instruction"]))
    options.prompt = prompt.text();
  if (const JsonField tokens = body["truncate_prompt_tokens"]) {
    options.truncates = true;
    if (!tokens.is_among("[-1]")) options.max_tokens = tokens.whole(1);
  }
  if (const JsonField tokens = body["max_tokens_per_doc"]) {
    options.truncates = true;
    if (*tokens.whole(1) < call.dispatcher.encoder().info().max_tokens)
      tokens.refuse(
          "Lockstep limits the query and the document together, by truncate_prompt_tokens");
  }
  if (const JsonField given = body["truncate"].otherwise(body["truncation"]))
    options.truncates = wants_truncation(given);
  if (const JsonField side = body["truncation_side"].otherwise(body["truncation_direction"]);
      side && options.truncates)
    static_cast<void>(wants_truncation(side));
  return options;
}

// Ids are taken as they are, with no prompt and no special tokens added.
std::vector<EncoderInput> embedding_inputs(const EncoderCall& call, const EncodeOptions& options) {
  const JsonField input = call.body["input"];
  if (!input.is_text() && !input.is_list()) input.reject("a string or a list of strings");
  const bool is_one = input.is_text() || input.is_number_list();
  const std::vector<JsonField> items = is_one ? std::vector{input} : inputs_in(input);
  if (items.empty()) input.reject("at least one text");
  if (items[0].is_list()) {
    if (!call.dispatcher.options().takes_token_ids) throw token_ids_refusal();
    std::vector<EncoderInput> inputs;
    inputs.reserve(items.size());
    for (const JsonField& item : items) inputs.push_back({item.tokens()});
    return inputs;
  }
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const JsonField& item : items) texts.push_back(item.text());
  return call.dispatcher.encoder().text_inputs(
      texts, options, [](size_t index) { return fmt::format("input[{}]", index); });
}

http::Response call_encoder_route(EncoderPost post, EncoderDispatcher& dispatcher,
                                  const http::Request& request) {
  const CancellationScope cancellation(request.abandoned);
  const Encoder& encoder = dispatcher.encoder();
  if (post == embeddings) encoder.require_task(EncoderTask::kEmbed);
  if (post == rerank) encoder.require_task(EncoderTask::kRerank);
  size_t ids = 0;
  size_t values = 0;
  const auto count = [&](JsonPath path, const Json& value) {
    poll_cancellation(ids + values);
    const bool is_id = value.is_number() && path.size() > 1 && path[0] == "input" && !path.back();
    if (is_id && !dispatcher.options().takes_token_ids) throw token_ids_refusal();
    const size_t limit = is_id ? kMaxEncoderTokens : kMaxEncoderBodyValues;
    if (++(is_id ? ids : values) > limit) {
      fail(ErrorKind::kLimit, "it has more {} than the limit of {}",
           is_id ? "token ids" : "JSON values", limit);
    }
    return true;
  };
  return post(
      {dispatcher, request, JsonField::parse_object(request.body, "the request's body", count)});
}

http::Response embeddings(const EncoderCall& call) {
  const JsonField& body = call.body;
  const EncoderInfo& info = call.dispatcher.encoder().info();
  const JsonField format = body["encoding_format"];
  if (format && !format.is_among(R"(["float", "base64"])")) format.reject("float or base64");
  const bool is_base64 = format.text_or("") == "base64";
  EncodeOptions options = read_encode_options(call);
  if (const JsonField type = body["output_dtype"].otherwise(body["embedding_types"]);
      type && !type.is_among(R"(["float", ["float"]])"))
    type.refuse("vectors are given only as floats");
  options.dimensions = body["dimensions"]
                           .otherwise(body["output_dimension"])
                           .whole(1, static_cast<int64_t>(info.width));
  options.normalises = body["normalize"].otherwise(body["normalized"]).flag();
  std::vector<EncoderInput> inputs = embedding_inputs(call, options);

  const size_t width = options.dimensions.value_or(info.width);
  const size_t item_bytes =
      kEncodedItemBytes + (is_base64 ? width * 16 / 3 : width * kEncodedNumberBytes);
  const auto item = [is_base64](const Encoded& result, size_t index) -> Json {
    const std::span<const float> row = result.row(index);
    return {{"object", "embedding"},
            {"index", index},
            {"embedding",
             is_base64 ? Json(base64_of(row)) : Json(std::vector(row.begin(), row.end()))}};
  };
  EncodedReply reply = {"data", inputs.size(), inputs.size() * item_bytes, item};
  return call.dispatcher.start(std::move(inputs), options, std::move(reply), call.request);
}

http::Response rerank(const EncoderCall& call) {
  const JsonField& body = call.body;
  const JsonField list = body["documents"].otherwise(body["texts"]);
  if (!list.is_list()) body["documents"].reject("a list of strings, or of objects with a text");
  if (body["rank_fields"] && !body["rank_fields"].is_among(R"([["text"], []])"))
    body["rank_fields"].refuse("documents are ranked by their text");
  std::vector<std::string> documents;
  for (const JsonField& each : inputs_in(list))
    documents.push_back(each.value().is_object() ? each["text"].text() : each.text());
  // vLLM's clients send 0 for all.
  const size_t top = body["top_n"].otherwise(body["top_k"]).whole().value_or(0);
  const size_t items = top == 0 ? documents.size() : std::min(top, documents.size());
  const EncodeOptions options = read_encode_options(call);
  std::vector<EncoderInput> inputs = call.dispatcher.encoder().pair_inputs(
      body["query"].text(), documents, options,
      [&](size_t index) { return fmt::format("the query with {}[{}]", list.path(), index); });

  if (!body["return_documents"].flag().value_or(false)) documents = {};
  auto item = [documents = std::move(documents), order = std::vector<size_t>()](
                  const Encoded& result, size_t rank) mutable {
    if (order.empty()) order = best_first(result.values);
    const size_t index = order[rank];
    Json entry = {{"index", index}, {"relevance_score", result.values[index]}};
    if (!documents.empty()) entry["document"] = {{"text", documents[index]}};
    return entry;
  };
  return call.dispatcher.start(std::move(inputs), options,
                               {"results", items, items * kEncodedItemBytes, std::move(item)},
                               call.request);
}

}  // namespace lockstep::server
