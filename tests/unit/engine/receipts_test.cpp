// Receipts: what passes, what is caught, and what a check costs.
#include <gtest/gtest.h>

#include <cmath>
#include <future>

#include "base/file.h"
#include "engine/receipts/verdicts.h"
#include "support/errors.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

using Kind = Verdict::Kind;

// As it comes back from a file.
Receipt receipt_for(Engine& engine, Request request) {
  request.wants_receipt = true;
  return parse_receipt(receipt_to_json(engine.submit(std::move(request)).receipt()));
}

Verdict verdict_on(Engine& engine, const Receipt& receipt) {
  return engine.verify({&receipt, 1})[0];
}

TokenId another_than(TokenId token) { return token_at((index_of(token) + 1) % kTinyVocabulary); }

class Receipts : public FamilyTest {
 protected:
  Engine writer_ = make_engine({.draft = tiny.checkpoint.path.string(), .draft_depth = 3});
  Engine checker_ = make_engine({.threads = 3, .isa = Isa::kScalar, .chunk_tokens = 7});
  const Request request_ = request_for(random_tokens(40, 1), 20);
};
LOCKSTEP_FOR_EVERY_FAMILY(Receipts);

TEST_P(Receipts, ChangeNoAnswerAndPassInOnePassOnOtherKernels) {
  Request request = request_;
  request.top_logprobs = 0;
  const Outcome plain = run(writer_, request);
  const Receipt receipt = receipt_for(writer_, request_);
  EXPECT_EQ(receipt.tokens, plain.result.tokens);
  std::vector<float> logprobs;
  logprobs.reserve(plain.result.logprobs.size());
  for (const Logprobs& each : plain.result.logprobs) logprobs.push_back(each.chosen);
  EXPECT_EQ(receipt.logprobs_hash, hash_of_logprobs(logprobs));

  Engine whole = make_engine({.prefix_cache = false});
  EXPECT_TRUE(verdict_on(whole, receipt).has_passed());
  EXPECT_EQ(whole.stats().steps, 1);
  const Verdict verdict = verdict_on(checker_, receipt);
  EXPECT_TRUE(verdict.has_passed()) << verdict.message;
  EXPECT_EQ(verdict.computed_tokens, 40 + 20 - 1);
}

TEST_P(Receipts, AChangeOfAnyTokenIsNamedByItsPosition) {
  const Receipt honest = receipt_for(writer_, request_);
  std::vector<Receipt> forged(honest.tokens.size(), honest);
  for (size_t i = 0; i < forged.size(); ++i) forged[i].tokens[i] = another_than(honest.tokens[i]);
  // So little room makes the checks preempt each other.
  Engine cramped = make_engine({.chunk_tokens = 11, .cache_bytes = bytes_for(layout, 3, 4)});
  const std::vector<Verdict> verdicts = cramped.verify(forged);
  for (size_t i = 0; i < forged.size(); ++i) {
    EXPECT_EQ(verdicts[i].kind, Kind::kOtherToken) << verdicts[i].message;
    EXPECT_EQ(verdicts[i].position, i);
  }
}

TEST_P(Receipts, ShareTheirCommonPrefix) {
  const std::vector<TokenId> system = random_tokens(150, 2);
  std::vector<Receipt> receipts;
  receipts.reserve(4);
  for (size_t i = 0; i < 4; ++i)
    receipts.push_back(receipt_for(writer_, request_for(branched(system, 141, 10, i), 5)));
  const std::vector<Verdict> verdicts = make_engine().verify(receipts);
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_TRUE(verdicts[i].has_passed()) << verdicts[i].message;
    EXPECT_EQ(verdicts[i].cached_tokens, i == 0 ? 0 : 141);
  }
}

class ForgedReceipts : public testing::Test {
 protected:
  static constexpr const char* kModel = LOCKSTEP_FIXTURES "/gguf/llama-bytes.gguf";

  Kind after(const std::function<void(Receipt&)>& change) {
    Receipt receipt = honest_;
    change(receipt);
    return verdict_on(engine_, receipt).kind;
  }

  Engine engine_{kModel, {.threads = 1}};
  Request request_ = {.prompt = engine_.text_prompt("Once upon a time"),
                      .sampling = {.temperature = 1.5f, .seed = UINT64_MAX - 1},
                      .stop = {.max_tokens = 30, .ignore_end_tokens = true}};
  const Receipt honest_ = receipt_for(engine_, request_);
};

TEST_F(ForgedReceipts, AreCaughtWhateverWasChanged) {
  EXPECT_EQ(after([](Receipt&) {}), Kind::kPassed);
  EXPECT_EQ(after([](Receipt& r) { r.text += "!"; }), Kind::kOtherText);
  EXPECT_EQ(after([](Receipt& r) { r.text.clear(); }), Kind::kOtherText);
  EXPECT_EQ(after([](Receipt& r) { r.logprobs_hash[0] ^= 1; }), Kind::kOtherLogprobs);
  EXPECT_EQ(after([](Receipt& r) { r.fingerprint[5] ^= 1; }), Kind::kOtherModel);
  EXPECT_EQ(after([](Receipt& r) { r.settings.kv = KvType::kF32; }), Kind::kOtherModel);
  EXPECT_EQ(after([](Receipt& r) { r.sampling.seed = 1; }), Kind::kOtherToken);
  EXPECT_EQ(after([](Receipt& r) { r.sampling.choice = 1; }), Kind::kOtherToken);
  EXPECT_EQ(after([](Receipt& r) { r.sampling.temperature = 0; }), Kind::kOtherToken);
  EXPECT_EQ(after([](Receipt& r) { r.sampling.top_k = 1; }), Kind::kOtherToken);
  EXPECT_EQ(after([](Receipt& r) { r.format = Engine::json_format("{}"); }), Kind::kOtherToken);
  EXPECT_EQ(after([](Receipt& r) { r.stop.max_tokens = 31; }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.stop.max_tokens = 29; }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.stop.tokens = {r.tokens[3]}; }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.tokens.pop_back(); }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.tokens.push_back(r.tokens[0]); }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.tokens.clear(); }), Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.finish_reason = FinishReason::kEndToken; }),
            Kind::kOtherEnding);
  EXPECT_EQ(after([](Receipt& r) { r.tokens[3] = token_at(1 << 30); }), Kind::kNotChecked);
  EXPECT_EQ(after([](Receipt& r) { r.prompt.clear(); }), Kind::kNotChecked);
  for (size_t i = 0; i < honest_.prompt.size(); ++i)
    EXPECT_NE(after([&](Receipt& r) { r.prompt[i] = another_than(r.prompt[i]); }), Kind::kPassed);
}

TEST_F(ForgedReceipts, OtherWeightsAreCaughtEvenUnderTheirOwnFingerprint) {
  std::string bytes = File(kModel, Open::kRead).read_all(SIZE_MAX);
  for (size_t at = bytes.size() - 4000; at < bytes.size(); at += 4) bytes[at] ^= 1;
  const TempFolder folder;
  Engine other(folder.write("other.gguf", bytes).string(), {.threads = 1});
  Receipt receipt = receipt_for(other, request_);
  EXPECT_EQ(verdict_on(engine_, receipt).kind, Kind::kOtherModel);
  receipt.fingerprint = engine_.fingerprint();
  EXPECT_FALSE(verdict_on(engine_, receipt).has_passed());
}

TEST_F(ForgedReceipts, EveryHonestEndingPasses) {
  const auto passes = [&](const Receipt& receipt, FinishReason reason) {
    EXPECT_EQ(receipt.finish_reason, reason);
    const Verdict verdict = verdict_on(engine_, receipt);
    EXPECT_TRUE(verdict.has_passed()) << verdict.message;
  };
  Engine small(kModel, {.threads = 1, .context_tokens = request_.prompt.size() + 5});
  passes(receipt_for(small, request_), FinishReason::kContextFull);

  Request request = request_;
  request.stop = {.max_tokens = 0};
  passes(receipt_for(engine_, request), FinishReason::kMaxTokens);
  request.stop = {.tokens = {honest_.tokens[7]}};
  passes(receipt_for(engine_, request), FinishReason::kEndToken);
  request.sampling.logit_bias = {{engine_.tokenize("a")[0], 100.0f}, {token_at(3), -HUGE_VALF}};
  request.stop = {.strings = {"aaaa"}};
  passes(receipt_for(engine_, request), FinishReason::kStopString);

  request.stop = {.strings = {"aab"}};  // so that some text is held back
  request.wants_receipt = true;
  for (const size_t kept : {0, 5}) {
    std::promise<Generation*> own;
    request.on_logits = [&, known = own.get_future().share()](Position at, std::span<const float>) {
      if (at.index + 1 == request.prompt.size() + kept) known.get()->cancel();
    };
    Generation generation = engine_.submit(request);
    own.set_value(&generation);
    EXPECT_EQ(generation.receipt().tokens.size(), kept);
    passes(generation.receipt(), FinishReason::kCancelled);
  }
}

TEST_F(ForgedReceipts, TheEndTokensAreTheReceiptsOwn) {
  Receipt receipt = honest_;
  receipt.stop.ignore_end_tokens = false;
  receipt.end_tokens = {};
  EXPECT_TRUE(verdict_on(engine_, receipt).has_passed());
  receipt.end_tokens = {receipt.tokens[0]};
  EXPECT_EQ(verdict_on(engine_, receipt).position, 1);
}

TEST_F(ForgedReceipts, APartThatEndsAtATokenOfItsOwnChoosingIsNotCalledWhole) {
  request_.stop = {.tokens = {honest_.tokens[7]}};
  Receipt receipt = receipt_for(engine_, request_);
  EXPECT_NE(verdict_on(engine_, receipt).message.find("and not the model"), std::string::npos);
  receipt.end_tokens = std::exchange(receipt.stop.tokens, {});
  EXPECT_NE(verdict_on(engine_, receipt).message.find("and not the model"), std::string::npos);
}

TEST_F(ForgedReceipts, OnlyARequestThatAsksHasOne) {
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "did not ask",
                     [&] { engine_.submit(request_).receipt(); }));
}

}  // namespace
}  // namespace lockstep
