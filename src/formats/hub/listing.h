// The JSON that describes a repository: the hub's answers, stored listings and shard indexes.
// Every name and hash that these functions return is safe as part of a path; malformed input
// raises kCorrupt.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::hub {

inline constexpr size_t kMaxJsonBytes = size_t{32} << 20;
inline constexpr size_t kMaxListedFiles = 100'000;
inline constexpr size_t kMaxFileBytes = size_t{1} << 44;

struct RemoteFile {
  std::string path;
  size_t size_bytes = 0;
  std::string git_sha1;
  std::string lfs_sha256;  // empty for a file that git holds itself
  std::string xet_hash;    // may be empty; kept for other clients that read the stored listing

  // The hash of the content, which is also its name in the cache.
  [[nodiscard]] const std::string& blob() const {
    return lfs_sha256.empty() ? git_sha1 : lfs_sha256;
  }
};

// The files of one commit.
using Listing = std::vector<RemoteFile>;

// The commit in an answer of /api/models/ID/revision/REVISION.
std::string parse_commit(std::string_view text);

// Appends the files in one page of /api/models/ID/tree/COMMIT. Raises kAccessDenied if the hub
// hides their hashes, as it may for a gated model.
void parse_tree_page(std::string_view text, Listing& listing);

// A listing in the form that huggingface_hub keeps as trees/COMMIT.json.
Listing parse_stored_listing(std::string_view text);
std::string format_stored_listing(const Listing& listing);

// The files that a model.safetensors.index.json names, sorted, each once.
std::vector<std::string> parse_shard_names(std::string_view text);

// Without the files whose names this system's disks cannot have. No other listing may be joined to
// a folder's path.
Listing storable_part(Listing listing);

}  // namespace lockstep::hub
