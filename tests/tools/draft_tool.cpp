// Shows the Python tests what a drafter proposes: one JSON job on standard input, and a JSON list
// of results on standard output.
//
// A job has "model", "draft", "depth", "chunk_tokens", "device" and "requests", which run one after
// another on one engine, greedily and with float32 keys and values. A request has "prompt",
// "images", "max_tokens" and "script". That maps positions to tokens, which overwrite the start of
// the proposal there once it is recorded, so that even a random drafter has drafts accepted. A
// result has "tokens", "cached_tokens", "drafted_tokens", "accepted_tokens" and "proposals", a list
// of [position, tokens].
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/engine.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<TokenId>;

Json answer(Engine& engine, const Json& entry) {
  const Json& script = entry.at("script");
  std::vector<std::pair<size_t, Tokens>> proposals;
  Request request;
  request.prompt = entry.at("prompt").get<Tokens>();
  for (const Json& path : entry.at("images"))
    request.images.push_back({Image::from_file(path.get<std::string>())});
  request.sampling.temperature = 0.0F;
  request.stop.max_tokens = entry.at("max_tokens").get<size_t>();
  request.stop.ignore_end_tokens = true;
  request.on_draft = [&](Position position, Tokens& proposal) {
    proposals.emplace_back(position.index, proposal);
    const Tokens scripted = script.value(std::to_string(position.index), Tokens());
    std::copy_n(scripted.begin(), std::min(scripted.size(), proposal.size()), proposal.begin());
  };
  const Result result = engine.submit(std::move(request)).wait();
  return {{"tokens", result.tokens},
          {"cached_tokens", result.cached_tokens},
          {"drafted_tokens", result.drafted_tokens},
          {"accepted_tokens", result.accepted_tokens},
          {"proposals", proposals}};
}

Json run_job(const Json& job) {
  EngineOptions options;
  options.kv = KvType::kF32;
  options.threads = 1;
  options.chunk_tokens = job.at("chunk_tokens").get<size_t>();
  options.device = job.at("device").get<std::string>();
  options.draft = job.at("draft").get<std::string>();
  if (!job.at("depth").is_null()) options.draft_depth = job.at("depth").get<size_t>();
  Engine engine(job.at("model").get<std::string>(), options);
  Json results = Json::array();
  for (const Json& entry : job.at("requests")) results.push_back(answer(engine, entry));
  return results;
}

}  // namespace
}  // namespace lockstep

int main() try {
  std::cout << lockstep::run_job(nlohmann::json::parse(std::cin)) << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
