#include "formats/hub/listing.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "formats/hub/model_id.h"

namespace lockstep::hub {
namespace {

constexpr size_t kStoredListingVersion = 1;

const Json& object_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_object()) fail(ErrorKind::kCorrupt, "expected an object as '{}'", key);
  return value;
}

std::string text_member(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_string()) fail(ErrorKind::kCorrupt, "expected a string as '{}'", key);
  return value.get<std::string>();
}

size_t size_member(const Json& object, const char* key) {
  const size_t size = count_if_any(member(object, key)).value_or(SIZE_MAX);
  if (size > kMaxFileBytes)
    fail(ErrorKind::kCorrupt, "expected a number from 0 to {} as '{}'", kMaxFileBytes, key);
  return size;
}

std::string hash_member(const Json& object, const char* key, size_t digits) {
  std::string hash = text_member(object, key);
  if (hash == std::string(digits, '*')) {
    fail(ErrorKind::kAccessDenied, "the hashes of the files are hidden");
  }
  if (!is_hash(hash, digits)) {
    fail(ErrorKind::kCorrupt, "expected {} hexadecimal digits as '{}', found {}", digits, key,
         excerpt(hash));
  }
  return hash;
}

std::string optional_sha256(const Json& object, const char* key) {
  return member(object, key).is_null() ? "" : hash_member(object, key, kSha256Digits);
}

std::string contained_path(std::string path) {
  if (!is_hub_path(path)) {
    fail(ErrorKind::kCorrupt, "expected a path inside the repository, found {}", excerpt(path));
  }
  return path;
}

void append(Listing& listing, RemoteFile file) {
  if (listing.size() >= kMaxListedFiles) {
    fail(ErrorKind::kLimit, "the repository has more than the limit of {} files", kMaxListedFiles);
  }
  listing.push_back(std::move(file));
}

}  // namespace

std::string parse_commit(std::string_view text) {
  return hash_member(parse_json(text), "sha", kSha1Digits);
}

void parse_tree_page(std::string_view text, Listing& listing) {
  const Json page = parse_json(text);
  if (!page.is_array()) fail(ErrorKind::kCorrupt, "expected a list, found {}", page.type_name());
  for (const Json& entry : page) {
    if (text_member(entry, "type") != "file") continue;
    const Json& lfs = member(entry, "lfs");
    append(listing, {.path = contained_path(text_member(entry, "path")),
                     .size_bytes = size_member(lfs.is_null() ? entry : lfs, "size"),
                     .git_sha1 = hash_member(entry, "oid", kSha1Digits),
                     .lfs_sha256 = lfs.is_null() ? "" : hash_member(lfs, "oid", kSha256Digits),
                     .xet_hash = optional_sha256(entry, "xetHash")});
  }
}

Listing parse_stored_listing(std::string_view text) {
  const Json stored = parse_json(text);
  if (size_member(stored, "format_version") != kStoredListingVersion) {
    fail(ErrorKind::kCorrupt, "expected a listing of version {}", kStoredListingVersion);
  }
  Listing listing;
  for (const auto& [path, entry] : object_member(stored, "files").items()) {
    append(listing, {.path = contained_path(path),
                     .size_bytes = size_member(entry, "size"),
                     .git_sha1 = hash_member(entry, "blob_id", kSha1Digits),
                     .lfs_sha256 = optional_sha256(entry, "lfs_sha256"),
                     .xet_hash = optional_sha256(entry, "xet_hash")});
  }
  std::ranges::sort(listing, {}, &RemoteFile::path);
  return listing;
}

std::string format_stored_listing(const Listing& listing) {
  std::map<std::string, std::map<std::string, Json>> files;  // the stored keys are sorted
  for (const RemoteFile& file : listing) {
    auto& entry = files[file.path];
    entry["size"] = file.size_bytes;
    entry["blob_id"] = file.git_sha1;
    if (!file.lfs_sha256.empty()) {
      entry["lfs_sha256"] = file.lfs_sha256;
      entry["lfs_size"] = file.size_bytes;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return json_text({{"files", files}, {"format_version", kStoredListingVersion}});
}

std::vector<std::string> parse_shard_names(std::string_view text) {
  const Json index = parse_json(text);
  std::set<std::string> names;
  for (const Json& name : object_member(index, "weight_map")) {
    if (!name.is_string()) {
      fail(ErrorKind::kCorrupt, "expected file names in 'weight_map', found {}", name.type_name());
    }
    names.insert(contained_path(name.get<std::string>()));
  }
  if (names.empty()) fail(ErrorKind::kCorrupt, "expected file names in 'weight_map', found none");
  return {names.begin(), names.end()};
}

Listing storable_part(Listing listing) {
  std::erase_if(listing, [](const RemoteFile& file) { return !is_contained_path(file.path); });
  return listing;
}

}  // namespace lockstep::hub
