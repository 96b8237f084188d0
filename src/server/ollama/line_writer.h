// The replies of /api/chat and /api/generate: a line of JSON for each piece, or one object.
#pragma once

#include "server/routes/routes.h"

namespace lockstep::server::ollama {

enum class Shape { kChat, kGenerate };

// What one line says.
struct LinePiece {
  std::string text;
  std::string thinking;
  std::vector<Json> calls;
  std::vector<Json> logprobs;
};

// A reply with no text, to a request that only loads or unloads its model.
http::Response empty_reply(Shape shape, const std::string& model, std::string_view reason);

class LineWriter final : public AnswerWriter {
 public:
  // If there is a `context`, the last line has it with the answer's tokens added.
  LineWriter(const Call& call, Shape shape, std::optional<std::vector<TokenId>> context);

  void add(size_t choice, const Delta& delta) override;
  void end_choice(size_t choice, const Result& result) override;
  Json finish(const Totals& totals) override;
  void fail(const ApiError& error) override;
  void keep_alive() override;

  [[nodiscard]] Dialect dialect() const override { return Dialect::kOllama; }

 private:
  void begin(size_t /*choices*/) override {}

  const Engine& engine_;
  Shape shape_;
  std::string model_;  // as the client wrote it, if it did
  Stopwatch age_;
  double waited_seconds_;  // mostly for the model to load
  std::optional<std::vector<TokenId>> context_;
  LinePiece whole_;  // stays empty in a stream
  size_t calls_ = 0;
  std::string_view reason_;
};

}  // namespace lockstep::server::ollama
