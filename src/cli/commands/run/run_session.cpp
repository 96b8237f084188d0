#include "cli/commands/run/run_session.h"

#include "base/error.h"
#include "base/json_field.h"
#include "state/store/session_file.h"

namespace lockstep::cli {
namespace {

// Refuses messages with more than a role, text and pictures, since saving again would lose the
// rest.
std::vector<Turn> saved_turns(const std::string& path, const std::string& json) {
  std::vector<Turn> messages;
  try {
    const JsonField list = JsonField::parse_object("{\"messages\":" + json + "}", "it")["messages"];
    for (const JsonField& message : list.items()) messages.push_back(read_turn(message));
  } catch (const JsonFieldError& error) {
    fail(ErrorKind::kUnsupported, "`run` cannot go on with {}, though the library can: {}", path,
         error.what());
  }
  return messages;
}

}  // namespace

RunSession::RunSession(const std::optional<std::string>& session_file,
                       const std::optional<std::string>& save_as)
    : source_(session_file), target_(save_as ? save_as : source_) {
  if (!target_) return;
  if (target_->empty()) fail(ErrorKind::kInvalidArgument, "the session's file name is empty");
  if (target_ != source_ && is_present(*target_))
    fail(ErrorKind::kInvalidArgument, "--save-as: {} exists; --session goes on with it", *target_);
  require_replaceable_session(*target_);
  const AtomicFile trial(*target_, Readers::kOwner);
  if (source_ == target_ && !is_present(*source_)) source_.reset();
}

void RunSession::open(Engine& engine, std::vector<Turn>& messages) const {
  if (!source_) return;
  const Session session = engine.open_session(*source_);
  std::vector<Turn> saved = saved_turns(*source_, session.messages_json);
  if (saved.empty() && !session.tokens.empty())
    fail(ErrorKind::kUnsupported, "`run` cannot go on with {}, which has tokens and no messages",
         *source_);
  if (saved.empty()) return;
  if (!messages.empty() && (saved[0].role != "system" || saved[0].text != messages[0].text))
    fail(ErrorKind::kInvalidArgument, "--system differs from how {} began; leave it out", *source_);
  messages = std::move(saved);
}

}  // namespace lockstep::cli
