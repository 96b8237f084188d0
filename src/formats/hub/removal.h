// Removing a model from the hub's cache, so that the cache stays valid for other clients.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct RemovalPlan {
  std::string id;                            // as it was given
  std::filesystem::path folder;              // the repository's, in the cache
  bool is_whole = false;                     // nothing of the repository stays
  std::vector<std::string> files;            // by their names in the repository, sorted, each once
  size_t bytes = 0;                          // that are freed
  std::vector<std::string> keepers;          // ids of other revisions, whose blobs therefore stay
  std::vector<std::filesystem::path> paths;  // in the order of their removal
};

// What removing a model would do. It changes nothing, and uses no network.
//
//   owner/name            the whole repository, with every revision and every GGUF file
//   owner/name:Q8_0       the GGUF model that the id would run, and with the last one its towers
//   owner/name@revision   that revision; with a type too, that revision's GGUF model
//
// An address on the hub is read as its id. Raises kInvalidArgument for a path or an ambiguous id,
// kNotFound if the cache lacks the model, and kUnsupported if a part of the repository could be
// reached only through a link.
RemovalPlan plan_removal(std::string_view id);

// Removes links, and never what they point to outside the cache. Raises kSystem, and removes
// nothing, if the repository is being downloaded or the plan is out of date.
void carry_out_removal(const RemovalPlan& plan);

}  // namespace lockstep
