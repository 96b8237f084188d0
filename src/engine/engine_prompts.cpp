// The functions of Engine that turn text, pictures and conversations into prompts, and back.
#include <utility>

#include "engine/engine_parts.h"
#include "engine/requests/chat_planner.h"
#include "text/reply/call_syntax.h"

namespace lockstep {

std::vector<TokenId> Engine::text_prompt(std::string_view text) const {
  return parts_->tokenizer.get().encode_prompt(text);
}

Request Engine::image_request(std::string_view text, std::vector<PromptImage> images) const {
  if (images.empty()) return {.prompt = text_prompt(text)};
  std::vector<TokenId> prompt =
      parts_->required_vision().encode(tokenizer(), {std::string(text)}, true, {}, images);
  return {.prompt = std::move(prompt), .images = std::move(images)};
}

std::string Engine::image_marker() const { return parts_->required_vision().processor().marker; }

bool Engine::reads_images() const { return parts_->vision.if_loaded() != nullptr; }

std::vector<TokenId> Engine::chat_prompt(const ChatRequest& chat) const {
  const ChatTemplate& chat_template = parts_->required_template();
  // The messages go to the template as they are, unless it would then lose a picture or a text.
  if ((reads_images() && has_image_parts(chat.messages_json)) ||
      (parts_->template_traits().needs_parts && has_string_content(chat.messages_json))) {
    ReplyShape shape;
    return parts_
        ->plan_request({read_messages(chat.messages_json), settings_of(chat)}, {}, {}, shape)
        .prompt;
  }
  return parts_->tokenizer.get().encode(chat_template.render(chat));
}

std::vector<TokenId> Engine::chat_prompt(std::span<const ChatMessage> messages) const {
  return chat_prompt(ChatRequest{.messages_json = messages_to_json(messages)});
}

bool Engine::has_chat_template() const { return parts_->chat_template.get().has_value(); }

Request Engine::chat_request(const ChatRequest& chat, const ReplyOptions& reply) const {
  return typed_chat_request({read_messages(chat.messages_json), settings_of(chat)}, reply, {});
}

Request Engine::typed_chat_request(TypedChat&& chat, const ReplyOptions& reply,
                                   const TokenLimit& limit) const {
  // Some templates take quadratic time, so a slow one stops once its output cannot fit.
  constexpr size_t kStepsPerExactByte = 8;
  if (limit.tokens != SIZE_MAX) {
    chat.settings.watch = {kStepsPerExactByte * limit.exact_bytes, [&](const MarkedText& start) {
                             tokenizer().check_start(start, limit.tokens);
                           }};
  }
  // The prompt comes first, so that no grammar is compiled for one that is far too long.
  ReplyShape shape;
  Request request = parts_->plan_request(std::move(chat), reply, limit, shape);
  request.continues_prompt = !reply.prefill.empty();
  request.format = make_format(std::move(shape), reply);
  return request;
}

Request Engine::Parts::plan_request(TypedChat chat, const ReplyOptions& reply,
                                    const TokenLimit& limit, ReplyShape& shape) {
  if (const size_t count = count_images(chat.messages); count > 0) {
    chat.settings.image_marker = required_vision().processor().marker;
    if (count > kMaxRequestImages)
      fail(ErrorKind::kLimit, "there are {} images; the limit is {}", count, kMaxRequestImages);
  }
  for (Message& message : chat.messages) {
    for (MessageImage& image : message.images) {
      if (image.picture) continue;
      image.picture = with_subject(
          image.subject, [&] { return pictures.decode(std::exchange(image.url, {}), {}); });
    }
  }
  ChatPlan plan = plan_chat(required_template(), template_traits(), std::move(chat), reply);
  shape = std::move(plan.shape);
  if (plan.images.empty()) return {.prompt = tokenizer.get().encode(plan.prompt, limit)};
  std::vector<TokenId> prompt =
      required_vision().encode(tokenizer.get(), plan.prompt, false, limit, plan.images);
  return {.prompt = std::move(prompt), .images = std::move(plan.images)};
}

const Tokenizer& Engine::tokenizer() const { return parts_->tokenizer.get(); }

std::shared_ptr<const ReplyFormat> Engine::json_format(std::string_view schema_json) {
  if (schema_json.empty()) fail(ErrorKind::kInvalidArgument, "the schema is empty");
  return make_format({}, {.schema_json = std::string(schema_json)});
}

std::vector<TokenId> Engine::tokenize(std::string_view text) const {
  return parts_->tokenizer.get().encode(text);
}

std::string Engine::detokenize(std::span<const TokenId> tokens) const {
  require_known_tokens(parts_->runtime.model(), tokens);
  return parts_->tokenizer.get().decode(tokens, false);
}

std::string Engine::token_bytes(TokenId token) const {
  const Tokenizer* tokenizer = parts_->tokenizer.if_loaded();
  return tokenizer != nullptr ? tokenizer->bytes(token) : "";
}

bool Engine::reads_reasoning_effort() const {
  return has_chat_template() && parts_->template_traits().reads_reasoning_effort;
}

bool Engine::may_read_date() const {
  return has_chat_template() &&
         parts_->required_template().source().find("strftime_now") != std::string_view::npos;
}

bool Engine::replies_in_channels() const {
  const CallSyntax* syntax = has_chat_template() ? parts_->template_traits().syntax : nullptr;
  return syntax != nullptr && syntax->reasoning_tags.has_value();
}

std::string Engine::call_syntax() const {
  const std::optional<ChatTemplate>* chat_template = parts_->chat_template.if_loaded();
  if (chat_template == nullptr || !chat_template->has_value()) return {};
  return describe_calls(parts_->template_traits());
}

}  // namespace lockstep
