// Finding a model's chat template, and what it is given to render.
#include "text/chat/chat_template.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "formats/metadata.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

constexpr const char* kHello = R"([{"role": "user", "content": "hi"}])";

MarkedText render(const std::optional<ChatTemplate>& chat, const ChatRequest& request = {kHello}) {
  return chat ? chat->render(request) : MarkedText{"no template"};
}

MarkedText render_source(const std::string& source, const ChatRequest& request) {
  return render(ChatTemplate::from_gguf({}, source), request);
}

std::string render_folder(const TempFolder& folder, const ChatRequest& request = {kHello}) {
  return render(ChatTemplate::from_folder(folder.path(), std::nullopt), request).text;
}

Metadata vocabulary(int64_t bos_id) {
  Metadata metadata;
  metadata.insert("tokenizer.ggml.tokens", std::vector<std::string_view>{"<s>", "</s>", "\xFF"});
  metadata.insert("tokenizer.ggml.bos_token_id", bos_id);
  metadata.insert("tokenizer.ggml.eos_token_id", int64_t{1});
  return metadata;
}

TEST(TemplateSources, AreTriedInOrder) {
  const TempFolder folder;
  EXPECT_EQ(render_folder(folder), "no template");
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(render_folder(folder), "no template");
  folder.write("chat_template.json", R"({"chat_template": "third"})");
  EXPECT_EQ(render_folder(folder), "third");
  folder.write("tokenizer_config.json", R"({"chat_template": "second"})");
  EXPECT_EQ(render_folder(folder), "second");
  folder.write("chat_template.jinja", "\xEF\xBB\xBF{# c #}\r\nfirst\r\n");
  EXPECT_EQ(render_folder(folder), "first");
}

TEST(TemplateSources, PreferTheToolTemplateOnlyWithTools) {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "{%"},
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(render_folder(folder), "plain");
  EXPECT_EQ(render_folder(folder, {kHello, "[{}]"}), "tools");
  folder.write("tokenizer_config.json", R"({"chat_template": {"tool_use": "tools"}})");
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "for tools", [&] { render_folder(folder); }));
}

TEST(TemplateSources, GiveSpecialTokensInEveryForm) {
  const TempFolder folder;
  folder.write("chat_template.jinja",
               "{{ [bos_token, eos_token, pad_token, add_bos_token, image_token] }}");
  folder.write("special_tokens_map.json", R"({"eos_token": "old", "pad_token": {"content": "p"}})");
  const std::string tokens = R"("bos_token": {"content": "b"}, "eos_token": "e", "pad_token": null,
      "add_bos_token": true, "extra_special_tokens": {"image_token": "i"})";
  folder.write("tokenizer_config.json", "{" + tokens + "}");
  EXPECT_EQ(render_folder(folder), "['b', 'old', 'p', Undefined, 'i']");
  folder.write("tokenizer_config.json", "{" + tokens + R"(, "added_tokens_decoder": {}})");
  EXPECT_EQ(render_folder(folder), "['b', 'e', 'p', Undefined, 'i']");
}

TEST(TemplateSources, AnOverrideReplacesABrokenTemplateAndKeepsTheTokens) {
  const TempFolder folder;
  folder.write("tokenizer_config.json", R"({"chat_template": 7, "bos_token": "<s>"})");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "tokenizer_config.json: expected a string or a list",
                     [&] { render_folder(folder); }));
  EXPECT_EQ(render(ChatTemplate::from_folder(folder.path(), "{{ bos_token }}!")).text, "<s>!");
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "empty", [] { render_source("", {kHello}); }));
}

TEST(TemplateSources, BadFilesAreNamed) {
  const TempFolder folder;
  for (const char* config : {"{", "[]", R"({"chat_template": [1]})"}) {
    folder.write("tokenizer_config.json", config);
    EXPECT_TRUE(
        raises(ErrorKind::kCorrupt, "tokenizer_config.json", [&] { render_folder(folder); }));
  }
  folder.write("tokenizer_config.json", R"({"chat_template": "\n{% if %}"})");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "chat template: line 2", [&] { render_folder(folder); }));
}

TEST(TemplateSources, ComeFromGgufMetadataThatMayThenGo) {
  EXPECT_EQ(render(ChatTemplate::from_gguf(vocabulary(0), std::nullopt)).text, "no template");
  std::optional<ChatTemplate> chat;
  {
    Metadata metadata = vocabulary(0);
    metadata.insert("tokenizer.chat_template", std::string("{{ bos_token + eos_token }}"));
    chat = ChatTemplate::from_gguf(metadata, std::nullopt);
  }
  EXPECT_EQ(render(chat).text, "<s></s>");
  EXPECT_TRUE(render(chat).literal.empty());
}

TEST(TemplateSources, BadSpecialTokensInGgufAreRefused) {
  const auto load = [](int64_t id) {
    return ChatTemplate::from_gguf(vocabulary(id), "{{ bos_token }}");
  };
  EXPECT_EQ(render(load(-1)).text, "");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "bos_token_id", [&] { load(3); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "bos_token_id", [&] { load(-2); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "UTF-8", [&] { load(2); }));
}

TEST(ChatRequest, MarksEverythingButStandardRoles) {
  const MarkedText prompt = render_source(
      "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}"
      ".{{ tools[0] | first }}.{{ v }}",
      {R"([{"role": "user", "content": "user"}, {"role": "end", "content": ""}])", R"([{"k": 1}])",
       R"({"v": "x"})"});
  EXPECT_EQ(prompt.text, "<|user|>user<|end|>.k.x");
  EXPECT_EQ(prompt.literal, (std::vector<ByteRange>{{8, 12}, {14, 17}, {20, 21}, {22, 23}}));
}

TEST(ChatRequest, MalformedPartsAreNamed) {
  const std::pair<ChatRequest, const char*> cases[] = {
      {{""}, "messages: expected JSON"},
      {{"[{\"content\": \"\xFF\"}]"}, "messages: expected JSON in UTF-8"},
      {{"{}"}, "messages: expected a list"},
      {{"[]"}, "messages: expected at least one"},
      {{"[1]"}, "messages: expected objects"},
      {{kHello, "{}"}, "tools: expected a list"},
      {{kHello, "", "[]"}, "variables: expected an object"},
      {{kHello, "", R"({"messages": []})"}, "variables: 'messages'"},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(
        raises(ErrorKind::kInvalidArgument, test.second, [&] { render_source("a", test.first); }));
  }
  EXPECT_TRUE(
      raises(ErrorKind::kLimit, "nests", [] { render_source("a", {std::string(999, '[')}); }));
}

TEST(ChatRequest, PinsTheClockInUtc) {
  const std::string source = "{{ strftime_now('%F %R') }}";
  ChatRequest request{kHello};
  EXPECT_GT(render_source(source, request).text, "2020");
  request.now = std::chrono::sys_seconds(std::chrono::seconds(86'399));
  EXPECT_EQ(render_source(source, request).text, "1970-01-01 23:59");
  request.now = std::chrono::sys_seconds::max();
  EXPECT_TRUE(
      raises(ErrorKind::kInvalidArgument, "years", [&] { render_source(source, request); }));
}

TEST(MessagesToJson, KeepsEveryCharacterAndRefusesInvalidUtf8) {
  std::vector<ChatMessage> messages{{"user", std::string("\"\\\n\0é", 6)}};
  EXPECT_EQ(render_source("{{ messages[0].content }}", {messages_to_json(messages)}).text,
            messages[0].content);
  messages.push_back({"user", "ab\xC3"});
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "content of message 2, found the byte 0xC3",
                     [&] { messages_to_json(messages); }));
}

TEST(ChatTemplate, RendersOnSeveralThreadsAtOnce) {
  const std::optional<ChatTemplate> chat = ChatTemplate::from_gguf(
      {}, "{% for i in range(2000) %}{{ '<' + messages[0].content + '>' }}{% endfor %}");
  std::vector<std::string> prompts(4);
  std::vector<std::thread> threads;
  threads.reserve(prompts.size());
  for (std::string& prompt : prompts) threads.emplace_back([&] { prompt = render(chat).text; });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(prompts, std::vector<std::string>(4, render(chat).text));
  EXPECT_EQ(prompts[0].size(), 8000U);
}

}  // namespace
}  // namespace lockstep
