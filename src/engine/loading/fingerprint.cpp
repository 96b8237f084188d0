#include "engine/loading/fingerprint.h"

#include <xxhash.h>

#include <cstdlib>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/platform/system.h"
#include "numerics/constants.h"

namespace lockstep {
namespace {

constexpr size_t kHashDigits = 32;
constexpr size_t kHashedPieceBytes = 16 << 20;

std::string hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// The hash of its pieces' hashes. Each piece leaves memory once it has been read.
std::string hash_file(const std::shared_ptr<const MappedFile>& file,
                      const ProgressCallback& progress) {
  require_unchanged({&file, 1});
  const std::string_view bytes = file->bytes();
  std::string hashes;
  for (size_t done = 0; done < bytes.size();) {
    const std::string_view piece = bytes.substr(done, kHashedPieceBytes);
    hashes += hash_of(piece);
    file->release(piece);
    done += piece.size();
    if (progress) progress({"fingerprint", done, bytes.size(), ProgressUnit::kBytes});
  }
  require_unchanged({&file, 1});
  return hash_of(hashes);
}

// Empty if the hash is not to be remembered.
std::filesystem::path hash_note_path(const MappedFile& file) {
  if (file.bytes().size() <= kHashedPieceBytes || file.identity().empty()) return {};
  const char* given = std::getenv("XDG_CACHE_HOME");
  std::filesystem::path cache = given != nullptr ? given : "";
  if (cache.empty() && !home_folder().empty())
    cache = std::filesystem::path(home_folder()) / ".cache";
  return cache.empty() ? cache : cache / "lockstep" / "hashes" / file.identity();
}

// The cached hash has a checksum. If it cannot be read or written, the file is hashed again.
std::string remembered_hash(const std::shared_ptr<const MappedFile>& file,
                            const ProgressCallback& progress) {
  const std::filesystem::path path = hash_note_path(*file);
  if (path.empty()) return hash_file(file, progress);
  const auto note_of = [&](const std::string& hash) {
    return fmt::format("{} {}\n", hash, hash_of(hash + file->identity()));
  };
  try {
    const std::string note = read_text_file(path, 4 * kHashDigits);
    if (std::string hash = note.substr(0, kHashDigits); note == note_of(hash)) return hash;
  } catch (const Error&) {
  }
  std::string hash = hash_file(file, progress);
  try {
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    AtomicFile note(path);
    note.write(note_of(hash));
    note.commit();
  } catch (const Error&) {
  }
  return hash;
}

}  // namespace

const std::string& ModelFingerprint::get() const {
  return hash_.get([&] {
    const ModelOptions& options = model_.options;
    std::string parts =
        fmt::format("{} {} {} {} {}", kNumericsVersion, static_cast<int>(options.quant),
                    static_cast<int>(options.kv), static_cast<int>(options.activations),
                    hash_of(content_.settings_text));
    for (const auto& file : content_.files) parts += remembered_hash(file, progress_);
    if (model_.has_long_factors()) parts += " long factors";
    std::string hash = "fp_" + hash_of(parts);
    content_ = {};  // last, since a failure must leave it for the next try
    return hash;
  });
}

std::string hash_of_content(const ModelContent& content, const ProgressCallback& progress) {
  std::string parts = hash_of(content.settings_text);
  for (const auto& file : content.files) parts += remembered_hash(file, progress);
  return hash_of(parts);
}

}  // namespace lockstep
