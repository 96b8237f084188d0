// From the models that `serve` is given, on its command line or in a file, to what it offers.
#pragma once

#include "cli/commands/commands.h"
#include "server/models/offer.h"

namespace lockstep::cli {

using Tell = std::function<void(std::string_view)>;

// The flags that a config file can set for each model.
struct ModelFlags {
  EngineOptions engine = {.shares_drafts = false};
  TemplateArguments chat;
  server::ServiceOptions service;
  size_t unload_seconds = 1800;
  std::optional<std::string> template_source;

  void declare(Flags& flags);
  // The file may be a pipe, so it is read only once, however many models use it.
  void read_template();
  // Checks the settings for sampling and for stores.
  [[nodiscard]] server::ModelSettings settings() const;
};

// Downloads the model if need be. It has not been inspected.
server::Offer offer_for(const std::string& model, const ModelFlags& flags, const Tell& tell);

// Inspects a model that will load later, and raises now for a template or a tower that cannot work.
server::Offer checked(server::Offer offer);

// Each has `defaults` for what the file does not set, and has been inspected.
std::vector<server::Offer> offers_in_file(const std::string& path, const ModelFlags& defaults,
                                          const Tell& tell);

}  // namespace lockstep::cli
