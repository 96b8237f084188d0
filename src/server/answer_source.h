// Carries a request's running generations to its response, through an API's writer. Each pull is a
// short turn, so that a large reply neither delays the others nor runs far ahead of its reader.
#pragma once

#include <memory>
#include <vector>

#include "server/answer_writer.h"

namespace lockstep::server {

class AnswerSource : public http::Source {
 public:
  struct Choice {
    Generation generation;
    ReplyReader reader;
    uint64_t call_key;  // seeds the ids of its tool calls
    bool is_first;      // whether it is its prompt's first choice
    bool has_receipt;
    size_t calls = 0;
    bool has_ended = false;
    std::optional<Update> update;  // until all of it has been written
    size_t written_scores = 0;     // of that update
    size_t written_tokens = 0;
  };

  // `writer` has been started. A reply that is not streamed repeats `warning`, if there is one.
  AnswerSource(std::vector<Choice> choices, std::unique_ptr<AnswerWriter> writer,
               std::string warning, std::function<void()> wake)
      : choices_(std::move(choices)),
        writer_(std::move(writer)),
        warning_(std::move(warning)),
        wake_(std::move(wake)) {}

  bool pull(http::Response& response) override;
  void keep_alive(http::Response& response) override;

 private:
  void take_turn();
  bool advance(size_t index);
  void write_slice(size_t index);
  void write_delta(size_t index, std::vector<ReplyPart> parts, Delta delta);
  void end(size_t index);
  void finish(http::Response& response);

  std::vector<Choice> choices_;
  std::unique_ptr<AnswerWriter> writer_;
  std::string warning_;
  std::function<void()> wake_;
  size_t next_choice_ = 0;
  size_t turn_logprobs_ = 0;
  size_t ended_ = 0;
  Totals totals_;
};

}  // namespace lockstep::server
