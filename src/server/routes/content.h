// Turns the parts of a message, in any of the APIs, into text and images.
//
// An agent sends its whole history with every request, so a part that is refused once would end its
// session. A part that the model cannot read therefore becomes a short note.
#pragma once

#include <string>
#include <string_view>

#include "base/json_field.h"
#include "lockstep/engine.h"
#include "text/chat/typed_chat.h"

namespace lockstep::server {

// Empty for a model that reads them.
std::string why_no_images(const Engine& engine);

// Joins pieces of text or of reasoning with a line break.
void append_line(std::string& text, std::string_view more);

// Adds parts to a message. It decodes no image.
class PartReader {
 public:
  explicit PartReader(bool takes_images) : takes_images_(takes_images) {}

  void add_part(const JsonField& part, Message& message) const;
  // Takes a string, a list of parts, or nothing.
  void add_content(const JsonField& content, Message& message) const;
  // Whether add_part() gives more than a note.
  [[nodiscard]] bool can_read(const JsonField& part) const;

 private:
  bool add_known_part(const JsonField& part, Message& message) const;

  bool takes_images_;
};

// For a place that can hold only text.
std::string text_of_content(const JsonField& content);

// Refuses a plain question about something that the model cannot read, since the answer would be
// made up. That is a last message from the user, where the model is offered no tools.
void require_readable_question(const JsonField& last_message, const Engine& engine);

}  // namespace lockstep::server
