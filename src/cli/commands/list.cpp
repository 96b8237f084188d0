// `lockstep list` and `lockstep ps`: the models on this machine, and those that a server has
// loaded.
#include <algorithm>
#include <cstdlib>

#include "audit/remote/endpoint.h"
#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/commands/commands.h"
#include "server/models/catalog.h"

namespace lockstep::cli {
namespace {

using Table = std::vector<std::vector<std::string>>;

void print_table(const Table& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{:<{}}", printable(row[i]), widths[i]);
    print(line + "\n");
  }
}

struct ListArguments {
  std::vector<std::filesystem::path> folders;
  bool json = false;
  bool names = false;
};

int list(const ListArguments& arguments) {
  // A shell calls this at each Tab, so it opens no model.
  if (arguments.names) {
    for (const server::Candidate& model : server::models_in_hub_cache())
      print(printable(model.name) + "\n");
    return 0;
  }
  server::Catalog catalog({.folders = arguments.folders,
                           .has_hub_cache = true,
                           .has_ollama_stores = true,
                           .notice = notice});
  Table rows = {{"NAME", "FROM", "SIZE", "TYPE", "FOR"}};
  Json entries = Json::array();
  for (const server::OfferPointer& offer : catalog.offers()) {
    const server::ModelFacts& facts = offer->facts;
    const std::string origin(server::kOriginNames[static_cast<size_t>(offer->origin)]);
    rows.push_back({offer->name, origin, format_bytes(facts.file_bytes), facts.weight_type,
                    list_text(facts.capabilities())});
    entries.push_back({{"name", offer->name},
                       {"aliases", offer->aliases},
                       {"from", origin},
                       {"path", offer->path},
                       {"bytes", facts.file_bytes},
                       {"architecture", facts.architecture},
                       {"weight_type", facts.weight_type},
                       {"capabilities", facts.capabilities()}});
  }
  if (arguments.json) {
    print(spaced_json(entries) + "\n");
  } else if (entries.empty()) {
    notice("there is no model yet; `lockstep pull` downloads one");
  } else {
    print_table(rows);
  }
  return 0;
}

struct RunningArguments {
  audit::Address address = {.url = "http://127.0.0.1:8080", .timeout = std::chrono::seconds(10)};
  bool json = false;
};

int running(const RunningArguments& arguments) {
  audit::Address address = arguments.address;
  if (const char* key = std::getenv("LOCKSTEP_API_KEY"); key != nullptr && address.api_key.empty())
    address.api_key = key;
  const JsonField reply =
      JsonField::parse_object(audit::Endpoint(address).send("/api/ps", ""), "the server's reply");
  Table rows = {{"NAME", "MEMORY", "CONTEXT", "UNTIL"}};
  for (const JsonField& model : reply["models"].items()) {
    const std::string until = model["expires_at"].text();
    const bool stays = until.starts_with("21");  // a century from now
    rows.push_back({model["name"].text(), format_bytes(model["size"].bits().value_or(0)),
                    std::to_string(model["context_length"].whole().value_or(0)),
                    stays ? "it has no time limit" : until.substr(0, until.find('.')) + "Z"});
  }
  if (arguments.json) {
    print(spaced_json(reply["models"].value()) + "\n");
  } else if (rows.size() == 1) {
    notice("the server has no model loaded");
  } else {
    print_table(rows);
  }
  return 0;
}

}  // namespace

void define_list(Command& command) {
  command.describe("list", "List the models that `serve` would offer",
                   {"lockstep list", "lockstep list --models-dir models --json"});
  ListArguments& arguments = command.runs(list);
  add_folders_flag(command, arguments.folders);
  command.toggle("--json", arguments.json, "Print the list as JSON, with each model's path");
  command.toggle("--names", arguments.names, "Print only the names of those from the hub");
  command.excludes("--names", {"--json", "--models-dir"});
}

void define_ps(Command& command) {
  command.describe("ps", "List the models that a server has loaded",
                   {"lockstep ps", "lockstep ps --url http://127.0.0.1:11434"});
  RunningArguments& arguments = command.runs(running);
  command.text("--url", arguments.address.url, "URL", "The server [http://127.0.0.1:8080]");
  command.text("--api-key", arguments.address.api_key, "KEY", "Its key [$LOCKSTEP_API_KEY]");
  command.toggle("--json", arguments.json, "Print the list as JSON");
}

}  // namespace lockstep::cli
