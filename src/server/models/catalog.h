// The models that a server offers, by name. A request can reach no other file.
#pragma once

#include <map>
#include <mutex>

#include "server/models/sources.h"

namespace lockstep::server {

struct CatalogOptions {
  std::vector<Offer> named;  // already inspected
  std::vector<std::filesystem::path> folders = {};
  bool has_hub_cache = false;
  bool has_ollama_stores = false;
  ModelSettings defaults = {};  // for all but the named ones
  // If set, is told once of each model that is left out, and why.
  std::function<void(std::string_view)> notice = {};
};

// Any thread may call it. Both functions may read folders and headers.
class Catalog {
 public:
  // Raises kInvalidArgument if two of the named models share a name.
  explicit Catalog(CatalogOptions options);

  // Looks for changes first. Of two models with one name, only the first is offered.
  std::vector<OfferPointer> offers();
  // Null if there is none by that name, even after looking for changes.
  OfferPointer find(std::string_view name);

 private:
  [[nodiscard]] std::vector<Candidate> candidates() const;
  [[nodiscard]] OfferPointer open(const Candidate& candidate) const;
  OfferPointer find_known(const std::string& key);

  CatalogOptions options_;
  std::vector<OfferPointer> named_;
  // Looking can be slow, and must not hold up requests for the models that are already known.
  std::mutex scan_mutex_;
  std::map<std::string, OfferPointer> seen_;  // by name and version; null if it cannot be run
  std::mutex names_mutex_;
  std::map<std::string, OfferPointer> names_;
};

}  // namespace lockstep::server
