// What `run` does alike for one answer and for a batch.
#pragma once

#include <string>

#include "base/json_writer.h"
#include "cli/arguments.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

// Turns text into requests, as the flags say.
class Prompter {
 public:
  // Reads and checks --schema, before the model is fetched.
  Prompter(const Arguments& arguments, const EngineOptions& options);

  Engine& engine() { return engine_; }
  [[nodiscard]] bool has_schema() const { return !schema_.empty(); }
  [[nodiscard]] bool is_raw() const { return is_raw_; }
  // Loads the weights, and says what a user should know of the model.
  void load();

  // The system message, if there is one.
  [[nodiscard]] std::vector<ChatMessage> opening() const;
  // These have a prompt and a format, and no other setting.
  [[nodiscard]] Request for_text(std::vector<ChatMessage> earlier, const std::string& text) const;
  [[nodiscard]] Request for_tokens(std::vector<TokenId> tokens) const;
  [[nodiscard]] Request for_messages(std::string messages_json) const;

 private:
  const Arguments& arguments_;
  std::string schema_;
  Engine engine_;
  bool is_raw_;
};

// With a schema, the answer is the JSON alone, without any reasoning before it.
std::string answer_in(const std::vector<ReplyPart>& parts);

// Adds the fields of `run --json`.
JsonObject describe_answer(JsonObject object, const Result& result);

}  // namespace lockstep::cli
