#include "formats/hub/download.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace lockstep::hub {
namespace {

// The hash by which the hub names a file: SHA-256 under LFS, and otherwise git's SHA-1 of a blob.
class ContentHash {
 public:
  explicit ContentHash(const RemoteFile& file) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    const bool is_lfs = !file.lfs_sha256.empty();
    check(context_ ? EVP_DigestInit(context_.get(), is_lfs ? EVP_sha256() : EVP_sha1()) : 0);
    if (!is_lfs) add(fmt::format("blob {}", file.size_bytes) + '\0');
  }

  void add(std::string_view bytes) {
    check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    check(EVP_DigestFinal_ex(context_.get(), digest.data(), &size));
    return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
  }

 private:
  static void check(int result) {
    if (result != 1) fail(ErrorKind::kSystem, "OpenSSL cannot compute a download's checksum");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

}  // namespace

void download_file(RemoteRepository& remote, const CachedRepository& cache,
                   const std::string& commit, const RemoteFile& file,
                   const ProgressCallback& progress, const Notice& notice) {
  const std::string label = printable(file.path);
  const File lock =
      cache.lock_blob(file, [&] { notice("waiting for another process that downloads " + label); });
  if (cache.has_file(commit, file)) return;
  if (cache.has_blob(file)) return cache.link(commit, file);

  // The part of the blob that is on the disk so far, with the hash and the count of those bytes.
  File partial(cache.partial_blob(file), Open::kAppend);
  ContentHash hash(file);
  size_t size_bytes = 0;
  const auto report = [&] {
    if (progress) progress({label, size_bytes, file.size_bytes, ProgressUnit::kBytes});
  };
  const auto account_for = [&](std::string_view bytes) {
    hash.add(bytes);
    size_bytes += bytes.size();
    // Progress reaches the whole size only once the hash has been verified.
    if (size_bytes < file.size_bytes) report();
  };
  const auto clear = [&] {
    partial.truncate();
    hash = ContentHash(file);
    size_bytes = 0;
  };
  const auto complete = [&] {
    remote.read(commit, file, size_bytes, [&](size_t offset, std::string_view bytes) {
      if (offset != size_bytes) clear();
      partial.write(bytes);
      account_for(bytes);
    });
    return hash.finish();
  };

  if (partial.size() > file.size_bytes) clear();
  for (;;) {
    const std::string saved = partial.read_at(size_bytes, size_t{1} << 20);
    if (saved.empty()) break;
    account_for(saved);
  }
  const bool was_resumed = size_bytes > 0;
  std::string checksum = complete();
  if (checksum != file.blob() && was_resumed) {
    notice(fmt::format("the saved part of {} was damaged; starting again", label));
    clear();
    checksum = complete();
  }
  if (checksum != file.blob()) {
    discard_file(partial.path());
    fail(ErrorKind::kCorrupt,
         "expected the checksum {} for {}, found {}; the download was discarded, try again",
         file.blob(), file.path, checksum);
  }
  partial.sync();
  move_file(partial.path(), cache.blob(file));
  cache.link(commit, file, true);
  report();
}

}  // namespace lockstep::hub
