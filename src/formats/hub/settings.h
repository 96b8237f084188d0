// The environment variables that every Hugging Face client honours.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace lockstep::hub {

// The settings that are read only when the network is used.
struct NetworkSettings {
  std::string endpoint;  // without a final slash
  std::string token;     // this and the next two may be empty
  std::string certificate_file;
  std::string certificate_folder;
  std::chrono::seconds stall_timeout{30};
};

// Where a repository may be cached. It stays in the first of these that has it, and a new one goes
// into the last.
std::vector<std::filesystem::path> cache_folders();
// The name of the variable that forbids the network; empty if none does.
std::string offline_variable();
inline bool is_offline() { return !offline_variable().empty(); }
// Whether a snapshot may link to its blobs, where the disk allows that.
bool may_use_links();
// Without a final slash.
std::string endpoint();
NetworkSettings network_settings();

}  // namespace lockstep::hub
