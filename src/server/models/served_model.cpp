#include "server/models/served_model.h"

#include "base/error.h"
#include "engine/archive/archive.h"
#include "engine/loading/model_text.h"
#include "engine/loading/open_model.h"

namespace lockstep::server {
namespace {

// A model without a usable tokenizer still takes token ids.
FillTokens fill_tokens_of(const Engine& engine, const Metadata& settings) {
  try {
    return find_fill_tokens(engine.tokenizer(), settings);
  } catch (const Error&) {
    return {};
  }
}

OfferPointer offer_without_files(const Engine* engine, const Encoder* encoder,
                                 const ServiceOptions& options) {
  Offer offer = {.name = options.model_name, .modified = std::time(nullptr)};
  offer.facts.generates = engine != nullptr;
  offer.facts.reads_images = engine != nullptr && engine->reads_images();
  offer.settings.service = options;
  if (engine != nullptr) offer.facts.sampling = engine->default_sampling();
  if (encoder != nullptr) offer.facts.task = encoder->info().task;
  return std::make_shared<Offer>(std::move(offer));
}

}  // namespace

ServedModel::ServedModel(OfferPointer offer, const EngineOptions& options, LoadOptions load,
                         const std::shared_ptr<Metrics>& metrics)
    : offer_(std::move(offer)) {
  ServiceOptions service = offer_->settings.service;
  service.model_name = offer_->name;
  service.parallel = options.parallel;
  const std::function<void(std::string_view)> tell = load.notice;
  validate_stores(options);
  const Checkpoint checkpoint = open_before_engine(offer_->path, options, load);
  const auto [generates, encodes] = abilities_of(checkpoint);
  try {
    if (encodes) {
      encoder_.emplace(offer_->path, options, load);
      encoder_->load();
      encoder_dispatcher_.emplace(*encoder_, service);
      tell(encoder_->info().task == EncoderTask::kEmbed ? "embeddings: /v1/embeddings"
                                                        : "reranking: /v1/rerank");
    }
  } catch (const Error& error) {
    if (!generates) throw;
    encoder_.reset();
    tell(fmt::format("the model will only generate: {}", error.what()));
  }
  if (!generates) return;
  load.chat_template = offer_->settings.chat_template;
  Engine& engine = engine_.emplace(offer_->path, options, load);
  engine.validate_settings({.sampling = service.sampling, .stop = service.stop});
  if (load.chat_template) static_cast<void>(engine.has_chat_template());
  service.fill_tokens = fill_tokens_of(engine, checkpoint.settings);
  if (!encoder_) engine.load();
  if (const std::string syntax = engine.call_syntax(); !syntax.empty()) {
    tell("tool calls: " + syntax);
    template_source_ = load_chat_template(checkpoint, load.chat_template)->source();
  }
  if (engine.reads_images()) tell("images: JPEG, PNG and WebP, as data URLs or base64");
  dispatcher_.emplace(engine, std::move(service), engine.fingerprint(), metrics);
}

ServedModel::ServedModel(Engine* engine, Encoder* encoder, const ServiceOptions& options,
                         const std::shared_ptr<Metrics>& metrics)
    : offer_(offer_without_files(engine, encoder, options)) {
  LOCKSTEP_CHECK(engine != nullptr || encoder != nullptr);
  if (encoder != nullptr) encoder_dispatcher_.emplace(*encoder, options);
  if (engine != nullptr) dispatcher_.emplace(*engine, options, engine->fingerprint(), metrics);
}

size_t ServedModel::context_tokens() const {
  return dispatcher_ ? limits().context_tokens : encoder_dispatcher_->encoder().info().max_tokens;
}

const std::string& ServedModel::fingerprint() const {
  return dispatcher_ ? dispatcher_->fingerprint() : encoder_dispatcher_->fingerprint();
}

EngineStats ServedModel::stats() const {
  EngineStats stats = dispatcher_ ? dispatcher_->engine().stats() : EngineStats();
  if (encoder_dispatcher_) add_stats(stats, encoder_dispatcher_->encoder().stats());
  return stats;
}

EngineLimits ServedModel::limits() const {
  return dispatcher_ ? dispatcher_->engine().limits() : EngineLimits();
}

void ServedModel::require_unchanged() const {
  if (dispatcher_) dispatcher_->engine().require_unchanged_model();
  if (encoder_dispatcher_) encoder_dispatcher_->encoder().require_unchanged_model();
}

}  // namespace lockstep::server
