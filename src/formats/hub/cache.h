// One repository in the cache that huggingface_hub also uses:
//
//   models--OWNER--NAME/blobs/HASH              content; HASH.incomplete while it arrives
//   models--OWNER--NAME/snapshots/COMMIT/PATH   a relative link to a blob
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag named
//   models--OWNER--NAME/trees/COMMIT.json       every file that the commit has on the hub
//   .locks/models--OWNER--NAME/HASH.lock        held by whoever writes the blob
//
// Where links cannot be made, as for most users of Windows, the snapshot has the file itself and
// there is no blob.
//
// Everything appears by renaming, so readers need no lock.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "formats/hub/hub.h"
#include "formats/hub/listing.h"

namespace lockstep::hub {

class CachedRepository {
 public:
  // Touches nothing on the disk.
  CachedRepository(const std::filesystem::path& cache, std::string repository);

  [[nodiscard]] bool exists() const { return is_present(folder_); }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path cache_folder() const { return folder_.parent_path(); }
  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path blob(const RemoteFile& file) const;
  [[nodiscard]] std::filesystem::path partial_blob(const RemoteFile& file) const;

  // These two give nothing for a record that is absent or damaged.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  [[nodiscard]] std::optional<Listing> stored_listing(const std::string& commit) const;

  // The paths and sizes, without hashes, of what the snapshot holds.
  [[nodiscard]] Listing present_files(const std::string& commit) const;

  // Whether the file is there at its full size.
  [[nodiscard]] bool has_file(const std::string& commit, const RemoteFile& file) const;
  [[nodiscard]] bool has_blob(const RemoteFile& file) const;

  // What is missing of `files`, and the room for it.
  [[nodiscard]] DownloadSize download_size(const Listing& files) const;
  // Raises kSystem unless the disk has room for what is missing of `files`.
  void check_space(const Listing& files) const;

  // Excludes other writers of the blob while the result lives. Calls `on_wait` before blocking.
  [[nodiscard]] File lock_blob(const RemoteFile& file, const std::function<void()>& on_wait) const;

  // Puts a blob into a snapshot. Without links, a blob that `is_new` is moved, and any other is
  // copied, since another snapshot may link to it.
  void link(const std::string& commit, const RemoteFile& file, bool is_new = false) const;
  // Gives the snapshot of `commit` those of its files that the revision's present one holds without
  // a blob, so that they are not downloaded again.
  void carry_over(const std::string& revision, const std::string& commit,
                  const Listing& listing) const;
  void store_listing(const std::string& commit, const Listing& listing) const;
  void store_commit(const std::string& revision, const std::string& commit) const;

 private:
  // Has `make` create an entry under a name of its own, and if it returns true moves that to
  // `path`.
  void publish(const std::filesystem::path& path,
               const std::function<bool(const std::filesystem::path&)>& make) const;
  void publish_text(const std::filesystem::path& path, const std::string& text) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace lockstep::hub
