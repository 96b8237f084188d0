#include "lockstep/c_api.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "library/named_settings.h"
#include "library/receipt_json.h"
#include "library/status.h"
#include "text/chat/typed_chat.h"

struct lockstep_model {
  lockstep::Engine engine;
  std::string notices;
};

struct lockstep_encoder {
  lockstep::Encoder encoder;
  std::string notices;
};

struct lockstep_generation {
  lockstep::Generation generation;
  std::string text;
  std::vector<int32_t> tokens;
  std::vector<float> logprobs;
  std::string receipt;
};

namespace lockstep {
namespace {

thread_local std::string last_error;

template <class Work>
lockstep_status guarded(const Work& work) {
  try {
    work();
    return LOCKSTEP_OK;
  } catch (const std::exception&) {
    Failure failure = current_failure();
    last_error = std::move(failure.message);
    return static_cast<lockstep_status>(failure.status);
  }
}

template <class T>
T* given(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::kInvalidArgument, "{} is NULL", name);
  return pointer;
}

NamedSettings pairs_in(const char* const* settings) {
  NamedSettings pairs;
  for (; settings != nullptr && settings[0] != nullptr; settings += 2)
    pairs.emplace_back(settings[0], given(settings[1], "the value of " + excerpt(settings[0])));
  return pairs;
}

std::vector<TokenId> ids_in(lockstep_tokens tokens) {
  if (tokens.count == 0) fail(ErrorKind::kInvalidArgument, "the prompt has no tokens");
  const std::span<const int32_t> ids(given(tokens.ids, "ids"), tokens.count);
  std::vector<TokenId> result(ids.size());
  std::transform(ids.begin(), ids.end(), result.begin(), [](int32_t id) { return TokenId{id}; });
  return result;
}

void copy_ids(std::span<const TokenId> tokens, int32_t* ids) {
  for (const TokenId token : tokens) *ids++ = static_cast<int32_t>(token);
}

template <class Make>
lockstep_status make_tokens(const lockstep_model* model, const char* text, lockstep_tokens* out,
                            const Make& make) {
  return guarded([&] {
    *given(out, "tokens") = {};
    const std::vector<TokenId> tokens =
        make(given(model, "model")->engine, given(text, "the text"));
    *out = {new int32_t[tokens.size()], tokens.size()};
    copy_ids(tokens, out->ids);
  });
}

// What opens a model keeps its callback, which has nowhere to write once the call is over.
LoadOptions keeping_notices_in(const std::shared_ptr<std::string>& notices) {
  return {.notice = [weak = std::weak_ptr(notices)](std::string_view text) {
    if (const auto lines = weak.lock()) lines->append(text).append("\n");
  }};
}

std::vector<std::string> texts_in(const char* const* texts, size_t count) {
  std::vector<std::string> copies;
  copies.reserve(count);
  for (size_t i = 0; i < count; ++i)
    copies.emplace_back(given(given(texts, "the list of texts")[i], "a text"));
  return copies;
}

Request request_without_output(lockstep_tokens tokens) {
  return {.prompt = ids_in(tokens), .stop = {.max_tokens = 0}, .allows_drafts = false};
}

}  // namespace
}  // namespace lockstep

using namespace lockstep;

const char* lockstep_last_error() { return last_error.c_str(); }

lockstep_status lockstep_open(const char* name, const char* const* settings,
                              lockstep_model** model) {
  return guarded([&] {
    *given(model, "model") = nullptr;
    const auto notices = std::make_shared<std::string>();
    Engine engine =
        load_engine(given(name, "name"), pairs_in(settings), keeping_notices_in(notices));
    *model = new lockstep_model{std::move(engine), *notices};
  });
}

const char* lockstep_notices(const lockstep_model* model) {
  return model != nullptr ? model->notices.c_str() : "";
}

void lockstep_close(lockstep_model* model) { delete model; }

size_t lockstep_vocabulary(const lockstep_model* model) {
  return model != nullptr ? model->engine.limits().vocabulary : 0;
}

lockstep_status lockstep_tokenize(const lockstep_model* model, const char* text,
                                  lockstep_tokens* tokens) {
  return make_tokens(model, text, tokens, std::mem_fn(&Engine::tokenize));
}

lockstep_status lockstep_text_prompt(const lockstep_model* model, const char* text,
                                     lockstep_tokens* tokens) {
  return make_tokens(model, text, tokens, std::mem_fn(&Engine::text_prompt));
}

lockstep_status lockstep_chat_prompt(const lockstep_model* model, const char* messages,
                                     lockstep_tokens* tokens) {
  return make_tokens(model, messages, tokens, [](const Engine& engine, const char* json) {
    if (engine.reads_images() && has_image_parts(json))
      fail(ErrorKind::kInvalidArgument, "tokens cannot hold a picture; use lockstep_chat()");
    return engine.chat_prompt(ChatRequest{.messages_json = json});
  });
}

void lockstep_free_tokens(lockstep_tokens* tokens) {
  if (tokens != nullptr) delete[] std::exchange(*tokens, {}).ids;
}

lockstep_status lockstep_score(lockstep_model* model, lockstep_tokens tokens, float* logprobs) {
  return guarded([&] {
    Request request = request_without_output(tokens);
    if (tokens.count < 2)
      fail(ErrorKind::kInvalidArgument, "no token can be scored: the first has none before it");
    request.labels.assign(request.prompt.begin() + 1, request.prompt.end());
    request.prompt.pop_back();
    request.logit_rows = request.labels.size();
    if (request.labels.back() == kNoLabel)
      fail(ErrorKind::kInvalidArgument, "token id -100 is out of range");
    float* next = given(logprobs, "logprobs");
    const Result result = given(model, "model")->engine.submit(std::move(request)).wait();
    for (const TokenScore& score : result.scores) *next++ = score.logprob;
  });
}

lockstep_status lockstep_logits(lockstep_model* model, lockstep_tokens tokens, size_t rows,
                                float* logits) {
  return guarded([&] {
    Request request = request_without_output(tokens);
    request.logit_rows = rows;
    float* next = given(logits, "logits");
    request.on_logits = [&](Position, std::span<const float> values) {
      next = std::copy(values.begin(), values.end(), next);
    };
    given(model, "model")->engine.submit(std::move(request)).wait();
  });
}

lockstep_status lockstep_generate(lockstep_model* model, lockstep_tokens prompt,
                                  const char* const* settings, lockstep_generation** generation) {
  return guarded([&] {
    *given(generation, "generation") = nullptr;
    Request request = {.prompt = ids_in(prompt)};
    apply_settings(pairs_in(settings), request);
    *generation = new lockstep_generation{given(model, "model")->engine.submit(std::move(request))};
  });
}

lockstep_status lockstep_chat(lockstep_model* model, const char* messages,
                              const char* const* settings, lockstep_generation** generation) {
  return guarded([&] {
    *given(generation, "generation") = nullptr;
    Engine& engine = given(model, "model")->engine;
    const ChatRequest chat = {.messages_json = given(messages, "the list of messages")};
    Request request = has_image_parts(chat.messages_json) ? engine.chat_request(chat)
                                                          : Request{engine.chat_prompt(chat)};
    request.format = nullptr;  // C has no reader that takes a reply apart
    apply_settings(pairs_in(settings), request);
    *generation = new lockstep_generation{engine.submit(std::move(request))};
  });
}

lockstep_status lockstep_next(lockstep_generation* generation, int milliseconds,
                              lockstep_update* update) {
  return guarded([&] {
    *given(update, "update") = {.text = ""};
    auto& [running, text, tokens, logprobs, receipt] = *given(generation, "generation");
    std::optional<Update> news =
        milliseconds < 0 ? running.next() : running.next(std::chrono::milliseconds(milliseconds));
    if (!news) {
      const Result result = running.wait();
      update->finish_reason = kFinishNames[static_cast<size_t>(result.finish_reason)];
      update->seed = result.seed;
      update->cached_tokens = result.cached_tokens;
      return;
    }
    text = std::move(news->text);
    tokens.resize(news->tokens.size());
    copy_ids(news->tokens, tokens.data());
    logprobs.clear();
    for (const Logprobs& each : news->logprobs) logprobs.push_back(each.chosen);
    *update = {text.c_str(), text.size(), tokens.data(), tokens.size(),
               logprobs.empty() ? nullptr : logprobs.data()};
  });
}

void lockstep_free_generation(lockstep_generation* generation) { delete generation; }

lockstep_status lockstep_receipt(lockstep_generation* generation, const char** json) {
  return guarded([&] {
    *given(json, "json") = "";
    std::string& text = given(generation, "generation")->receipt;
    if (text.empty()) text = receipt_to_json(generation->generation.receipt());
    *json = text.c_str();
  });
}

lockstep_status lockstep_verify(lockstep_model* model, const char* json,
                                lockstep_verdict* verdict) {
  thread_local std::string message;
  return guarded([&] {
    *given(verdict, "verdict") = {0, "not_checked", "", -1};
    const Receipt receipt = parse_receipt(given(json, "the receipt"));
    const Verdict found = given(model, "model")->engine.verify({&receipt, 1})[0];
    message = found.message;
    *verdict = {found.has_passed() ? 1 : 0, kVerdictNames[static_cast<size_t>(found.kind)],
                message.c_str(), found.position ? static_cast<ptrdiff_t>(*found.position) : -1};
  });
}

lockstep_status lockstep_open_encoder(const char* name, const char* const* settings,
                                      lockstep_encoder** encoder) {
  return guarded([&] {
    *given(encoder, "encoder") = nullptr;
    const auto notices = std::make_shared<std::string>();
    Encoder loaded =
        load_encoder(given(name, "name"), pairs_in(settings), keeping_notices_in(notices));
    *encoder = new lockstep_encoder{std::move(loaded), *notices};
  });
}

const char* lockstep_encoder_notices(const lockstep_encoder* encoder) {
  return encoder != nullptr ? encoder->notices.c_str() : "";
}

void lockstep_close_encoder(lockstep_encoder* encoder) { delete encoder; }

size_t lockstep_dimensions(const lockstep_encoder* encoder) {
  return encoder != nullptr ? encoder->encoder.info().width : 0;
}

lockstep_status lockstep_embed(lockstep_encoder* encoder, const char* const* texts, size_t count,
                               const char* const* settings, float* vectors) {
  return guarded([&] {
    if (count > 0) given(vectors, "vectors");
    const EncodeOptions options = encode_options_of(pairs_in(settings), EncoderTask::kEmbed);
    const Encoded result =
        given(encoder, "encoder")->encoder.embed(texts_in(texts, count), options);
    std::ranges::copy(result.values, vectors);
  });
}

lockstep_status lockstep_rerank(lockstep_encoder* encoder, const char* query,
                                const char* const* documents, size_t count,
                                const char* const* settings, float* scores) {
  return guarded([&] {
    if (count > 0) given(scores, "scores");
    const EncodeOptions options = encode_options_of(pairs_in(settings), EncoderTask::kRerank);
    const Encoded result =
        given(encoder, "encoder")
            ->encoder.rerank(given(query, "query"), texts_in(documents, count), options);
    std::ranges::copy(result.values, scores);
  });
}
