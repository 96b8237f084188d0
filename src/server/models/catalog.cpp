#include "server/models/catalog.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace lockstep::server {
namespace {

// A named model whose files have become unusable stays on offer, since it may still be loaded. If
// it is not, loading it says what is wrong.
OfferPointer refreshed(const OfferPointer& offer) {
  Offer current = *offer;
  current.version = files_version(offer->path);
  if (current.version == offer->version) return offer;
  try {
    return std::make_shared<Offer>(inspect_offer(current));
  } catch (const Error&) {
    return std::make_shared<Offer>(std::move(current));
  }
}

}  // namespace

Catalog::Catalog(CatalogOptions options) : options_(std::move(options)) {
  for (Offer& offer : std::exchange(options_.named, {})) {
    const OfferPointer& kept = named_.emplace_back(std::make_shared<Offer>(std::move(offer)));
    std::vector<std::string> names = kept->aliases;
    names.push_back(kept->name);
    for (const std::string& name : names) {
      if (names_.emplace(name_key(name), kept).first->second != kept) {
        fail(ErrorKind::kInvalidArgument,
             "two models are called {}; a --config file can give each its own name", excerpt(name));
      }
    }
  }
}

std::vector<Candidate> Catalog::candidates() const {
  std::vector<Candidate> all;
  const auto add = [&](std::vector<Candidate> more) {
    std::ranges::move(more, std::back_inserter(all));
  };
  for (const std::filesystem::path& folder : options_.folders) add(models_in_folder(folder));
  if (options_.has_hub_cache) add(models_in_hub_cache());
  if (options_.has_ollama_stores) add(models_in_ollama_stores());
  return all;
}

OfferPointer Catalog::open(const Candidate& candidate) const {
  try {
    return std::make_shared<Offer>(inspect_offer(candidate.read(options_.defaults)));
  } catch (const Error& error) {
    if (options_.notice)
      options_.notice(printable(fmt::format("{} is left out: {}", candidate.name, error.what())));
    return nullptr;
  }
}

std::vector<OfferPointer> Catalog::offers() {
  const std::lock_guard scanning(scan_mutex_);
  for (OfferPointer& offer : named_) offer = refreshed(offer);
  std::vector<OfferPointer> offers = named_;
  std::map<std::string, OfferPointer> names;
  for (const OfferPointer& offer : named_) {
    names.emplace(name_key(offer->name), offer);
    for (const std::string& alias : offer->aliases) names.emplace(name_key(alias), offer);
  }
  std::map<std::string, OfferPointer> seen;
  for (const Candidate& candidate : candidates()) {
    const std::string key = name_key(candidate.name);
    if (names.contains(key)) continue;
    const std::string place = candidate.name + '\n' + candidate.version;
    const auto known = seen_.find(place);
    const OfferPointer offer = known != seen_.end() ? known->second : open(candidate);
    seen[place] = offer;
    if (offer == nullptr) continue;
    offers.push_back(offer);
    names.emplace(key, offer);
  }
  for (const OfferPointer& offer : offers) {
    for (const std::string& alias : offer->aliases) names.emplace(name_key(alias), offer);
  }
  seen_ = std::move(seen);
  const std::lock_guard lock(names_mutex_);
  names_ = std::move(names);
  return offers;
}

OfferPointer Catalog::find_known(const std::string& key) {
  const std::lock_guard lock(names_mutex_);
  const auto found = names_.find(key);
  return found != names_.end() ? found->second : nullptr;
}

OfferPointer Catalog::find(std::string_view name) {
  const std::string key = name_key(name);
  OfferPointer offer = find_known(key);
  if (offer != nullptr && files_version(offer->path) == offer->version) return offer;
  offers();
  return find_known(key);
}

}  // namespace lockstep::server
