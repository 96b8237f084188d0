// The C functions give what the Engine gives, and a status for every misuse.
#include "lockstep/c_api.h"

#include "base/file.h"
#include "lockstep/forward.h"
#include "support/temp_folder.h"
#include "support/tiny_tower.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

class CApi : public testing::Test {
 protected:
  static constexpr const char* kPath = LOCKSTEP_FIXTURES "/gguf/llama-bytes.gguf";

  void SetUp() override {
    const char* const settings[] = {"--kv", "f32",  "threads", "1", "no_prefix_cache",
                                    "true", nullptr};
    ASSERT_EQ(lockstep_open(kPath, settings, &model), LOCKSTEP_OK) << lockstep_last_error();
    ASSERT_EQ(lockstep_chat_prompt(model, R"([{"role": "user", "content": "Hi"}])", &prompt),
              LOCKSTEP_OK);
  }
  void TearDown() override {
    lockstep_free_tokens(&prompt);
    lockstep_close(model);
  }

  Engine engine{kPath, {.kv = KvType::kF32, .threads = 1}};
  lockstep_model* model = nullptr;
  lockstep_tokens prompt = {};
};

bool last_error_has(std::string_view part) {
  return std::string_view(lockstep_last_error()).find(part) != std::string_view::npos;
}

TEST_F(CApi, KeepsTheWarningsOfOpening) {
  EXPECT_STREQ(lockstep_notices(model), "");
  std::string file = read_text_file(kPath, 1 << 20);
  file[file.find("tokenizer.ggml.pre")] = 'x';
  const TempFolder folder;
  lockstep_model* unnamed = nullptr;
  ASSERT_EQ(lockstep_open(folder.write("m.gguf", file).string().c_str(), nullptr, &unnamed),
            LOCKSTEP_OK);
  EXPECT_TRUE(std::string_view(lockstep_notices(unnamed)).starts_with("tokenizer.ggml.pre"));
  lockstep_close(unnamed);
}

TEST_F(CApi, GivesAReceiptAndChecksOne) {
  const char* const settings[] = {"max-tokens", "5",    "ignore-eos", "true",
                                  "receipt",    "true", nullptr};
  lockstep_generation* generation = nullptr;
  ASSERT_EQ(lockstep_generate(model, prompt, settings, &generation), LOCKSTEP_OK);
  const char* json = nullptr;
  ASSERT_EQ(lockstep_receipt(generation, &json), LOCKSTEP_OK);
  lockstep_verdict verdict;
  ASSERT_EQ(lockstep_verify(model, json, &verdict), LOCKSTEP_OK);
  EXPECT_TRUE(verdict.has_passed && verdict.position == -1) << verdict.message;

  Receipt forged = parse_receipt(json);
  lockstep_free_generation(generation);
  forged.tokens[2] = token_at(index_of(forged.tokens[2]) ^ 1);
  ASSERT_EQ(lockstep_verify(model, receipt_to_json(forged).c_str(), &verdict), LOCKSTEP_OK);
  EXPECT_STREQ(verdict.name, "other_token");
  EXPECT_EQ(verdict.position, 2);
  EXPECT_EQ(lockstep_verify(model, "{}", &verdict), LOCKSTEP_CORRUPT);
  EXPECT_FALSE(verdict.has_passed);
}

TEST_F(CApi, StreamsTheEnginesAnswer) {
  const char* const settings[] = {"seed", "4", "max-tokens", "20", "logprobs", "0", nullptr};
  lockstep_generation* generation = nullptr;
  ASSERT_EQ(lockstep_generate(model, prompt, settings, &generation), LOCKSTEP_OK);
  std::string text;
  std::vector<float> logprobs;
  lockstep_update update = {};
  while (update.finish_reason == nullptr) {
    ASSERT_EQ(lockstep_next(generation, 1, &update), LOCKSTEP_OK);
    text.append(update.text, update.text_bytes);
    for (size_t i = 0; i < update.token_count; ++i) logprobs.push_back(update.logprobs[i]);
  }
  EXPECT_EQ(update.seed, 4);
  lockstep_free_generation(generation);

  const ChatMessage question = {"user", "Hi"};
  const Result expected = engine
                              .submit({.prompt = engine.chat_prompt({&question, 1}),
                                       .sampling = {.seed = 4},
                                       .stop = {.max_tokens = 20},
                                       .top_logprobs = 0})
                              .wait();
  EXPECT_EQ(text, expected.text);
  ASSERT_EQ(logprobs.size(), expected.logprobs.size());
  for (size_t i = 0; i < logprobs.size(); ++i) EXPECT_EQ(logprobs[i], expected.logprobs[i].chosen);
}

TEST_F(CApi, AnswersMessagesThatHaveAPicture) {
  constexpr size_t kTextWidth = 40;
  const TempFolder folder;
  const std::string tower = folder.write("mmproj.gguf", tiny_tower_file(kTextWidth)).string();
  const char* const opening[] = {"mmproj", tower.c_str(), "threads", "1", nullptr};
  lockstep_model* viewer = nullptr;
  ASSERT_EQ(lockstep_open(kPath, opening, &viewer), LOCKSTEP_OK) << lockstep_last_error();
  const uint8_t rgb[] = {200, 10, 10, 10, 10, 200};
  const std::string messages = R"([{"role": "user", "content": [{"type": "image", "url": ")" +
                               Image::from_pixels(2, 1, rgb).data_url() + R"("}]}])";
  lockstep_tokens tokens = {};
  EXPECT_EQ(lockstep_chat_prompt(viewer, messages.c_str(), &tokens), LOCKSTEP_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("lockstep_chat()"));

  const char* const settings[] = {"max-tokens", "1", "logprobs", "0", "seed", "4", nullptr};
  lockstep_generation* generation = nullptr;
  EXPECT_EQ(lockstep_chat(model, messages.c_str(), settings, &generation), LOCKSTEP_UNSUPPORTED);
  ASSERT_EQ(lockstep_chat(viewer, messages.c_str(), settings, &generation), LOCKSTEP_OK);
  lockstep_update update = {};
  while (update.token_count == 0 && update.finish_reason == nullptr)
    ASSERT_EQ(lockstep_next(generation, -1, &update), LOCKSTEP_OK);
  ASSERT_EQ(update.token_count, 1U);

  Engine same(kPath, {.threads = 1, .mmproj = tower});
  Request request = same.chat_request({.messages_json = messages});
  EXPECT_EQ(same.chat_prompt({.messages_json = messages}), request.prompt);
  request.sampling.seed = 4;
  request.stop.max_tokens = 1;
  request.top_logprobs = 0;
  EXPECT_EQ(update.logprobs[0], same.submit(std::move(request)).wait().logprobs.at(0).chosen);
  lockstep_free_generation(generation);
  lockstep_close(viewer);
}

TEST_F(CApi, GivesTheEnginesScoresAndLogits) {
  const std::vector<int64_t> ids(prompt.ids, prompt.ids + prompt.count);
  const ForwardResult expected =
      forward(engine, {.input_ids = ids, .labels = ids, .logits_to_keep = 2});
  std::vector<float> logprobs(prompt.count - 1);
  std::vector<float> logits(2 * lockstep_vocabulary(model));
  ASSERT_EQ(lockstep_score(model, prompt, logprobs.data()), LOCKSTEP_OK);
  ASSERT_EQ(lockstep_logits(model, prompt, 2, logits.data()), LOCKSTEP_OK);
  EXPECT_EQ(mean_loss(logprobs), expected.loss);
  EXPECT_TRUE(same_bits(logits, expected.logits));
}

TEST_F(CApi, ReportsMisuse) {
  lockstep_model* other = model;
  const char* const unknown[] = {"colour", "red", nullptr};
  const char* const unfinished[] = {"threads", nullptr};
  EXPECT_EQ(lockstep_open(kPath, unknown, &other), LOCKSTEP_INVALID_ARGUMENT);
  EXPECT_TRUE(last_error_has("no setting 'colour'"));
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(lockstep_open(kPath, unfinished, &other), LOCKSTEP_INVALID_ARGUMENT);
  EXPECT_EQ(lockstep_open("./missing.gguf", nullptr, &other), LOCKSTEP_NOT_FOUND);

  lockstep_tokens tokens;
  EXPECT_EQ(lockstep_tokenize(nullptr, "a", &tokens), LOCKSTEP_INVALID_ARGUMENT);
  EXPECT_EQ(lockstep_text_prompt(model, nullptr, &tokens), LOCKSTEP_INVALID_ARGUMENT);
  float unused[4];
  EXPECT_EQ(lockstep_score(model, {prompt.ids, 1}, unused), LOCKSTEP_INVALID_ARGUMENT);
  for (const int32_t id : {-100, -1, 259}) {
    int32_t ids[] = {1, 2, id};
    EXPECT_EQ(lockstep_score(model, {ids, 3}, unused), LOCKSTEP_INVALID_ARGUMENT);
    EXPECT_TRUE(last_error_has("out of range"));
  }
  lockstep_close(nullptr);
  lockstep_free_tokens(nullptr);
  lockstep_free_generation(nullptr);
}

}  // namespace
}  // namespace lockstep
