// What an Engine is made of, for the files that define its functions.
#pragma once

#include <atomic>
#include <mutex>

#include "base/error.h"
#include "engine/images/picture_cache.h"
#include "engine/images/vision.h"
#include "engine/loading/fingerprint.h"
#include "engine/loading/generation_defaults.h"
#include "engine/step_loop.h"
#include "lockstep/engine.h"
#include "state/store/entry.h"
#include "text/chat/template_traits.h"

namespace lockstep {

struct ReplyShape;

// A part that only some requests need. If it fails to load, those requests raise the error.
template <class T>
class Attempt {
 public:
  explicit Attempt(FunctionRef<T()> load) {
    try {
      value_.emplace(load());
    } catch (const Error& error) {
      error_ = error;
    }
  }

  [[nodiscard]] const T* if_loaded() const { return value_ ? &*value_ : nullptr; }
  [[nodiscard]] const T& get() const {
    if (!value_) throw Error(*error_);
    return *value_;
  }

 private:
  std::optional<T> value_;
  std::optional<Error> error_;
};

struct Engine::Parts {
  Parts(const Checkpoint& checkpoint, const EngineOptions& options, const LoadOptions& load);

  [[nodiscard]] const ChatTemplate& required_template() const {
    if (!chat_template.get()) {
      fail(ErrorKind::kInvalidArgument,
           "the model has no chat template; give one in Jinja with --chat-template");
    }
    return *chat_template.get();
  }
  [[nodiscard]] const TemplateTraits& template_traits() const {
    return traits.get([&] { return probe_template(required_template()); });
  }

  // Raises the reason if the model cannot read images.
  [[nodiscard]] const Vision& required_vision() const { return *vision.get(); }
  // Loads the tower, if the request is the first with images.
  [[nodiscard]] JobImages images_of(const Request& request) const;

  // The prompt and images of a conversation, and the shape of its reply.
  [[nodiscard]] Request plan_request(TypedChat chat, const ReplyOptions& reply,
                                     const TokenLimit& limit, ReplyShape& shape);

  [[nodiscard]] ReceiptSettings receipt_settings(bool has_images) const;

  TransferSetting transfer_setting() {
    return loop.transfer_setting(model_tag_of(runtime.model().architecture, fingerprint.get()));
  }
  void tell(std::string_view text) const {
    if (notice) notice(text);
  }
  // The stores' threads queue their notices, so that the callback runs on a caller's thread.
  void tell_store_troubles() {
    if (loop.archive() == nullptr) return;
    for (const std::string& text : loop.archive()->take_notices()) tell(text);
  }

  Runtime runtime;
  GenerationDefaults defaults;
  Attempt<std::optional<ChatTemplate>> chat_template;
  Attempt<Tokenizer> tokenizer;
  Attempt<std::unique_ptr<Vision>> vision;
  Lazy<TemplateTraits> traits;
  PictureCache pictures;
  ProgressCallback progress;
  std::function<void(std::string_view)> notice;
  EngineOptions given;
  ModelFingerprint fingerprint;
  std::mutex load_mutex;
  std::atomic<bool> is_loaded = false;
  Speculator speculator;
  SchedulerOptions budgets;
  JobSetting setting;
  std::atomic<uint64_t> groups = 0;
  StepLoop loop;  // last, so that it stops before the rest goes
};

}  // namespace lockstep
