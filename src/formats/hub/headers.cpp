// Each header goes into a sparse file of the real one's size, so that the ordinary readers open it.
// Those files lie in a temporary folder, never in the cache, and are deleted once they are mapped.
#include "formats/hub/headers.h"

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "formats/gguf.h"
#include "formats/hub/path_names.h"
#include "formats/safetensors.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxHeadersBytes = size_t{256} << 20;  // of all of a model's files together
constexpr size_t kFirstRangeBytes = size_t{16} << 10;
constexpr size_t kLongRangeBytes = size_t{2} << 20;

// A GGUF header does not state its length. Ranges grow quickly at first, to save requests, and then
// by a quarter, to read little beyond the header.
size_t next_range_end(size_t held_bytes) {
  return held_bytes + std::max(std::min(3 * held_bytes, kLongRangeBytes), held_bytes / 4);
}

std::string read_header(RemoteRepository& remote, const std::string& commit, const RemoteFile& file,
                        size_t max_bytes) {
  const bool is_gguf = lower_case(file.path).ends_with(".gguf");
  std::string start;
  size_t wanted_bytes = std::min(kFirstRangeBytes, file.size_bytes);
  size_t header_bytes = 0;
  const BodySink collect = [&](size_t offset, std::string_view bytes) {
    start.resize(offset);
    start += bytes;
    if (start.size() < wanted_bytes) return;
    header_bytes = with_subject(file.path, [&] {
      return is_gguf ? gguf_header_bytes(start) : safetensors_header_bytes(start);
    });
    if (header_bytes <= start.size()) return;
    if (header_bytes > file.size_bytes)
      fail(ErrorKind::kCorrupt, "{} is truncated inside its header", file.path);
    if (header_bytes > max_bytes) {
      fail(ErrorKind::kLimit, "with {}, the headers are larger than the limit of {} bytes",
           file.path, kMaxHeadersBytes);
    }
    wanted_bytes = std::max(header_bytes, is_gguf ? next_range_end(start.size()) : 0);
    wanted_bytes = std::min(wanted_bytes, file.size_bytes);
  };
  remote.read(commit, file, 0, collect, [&] { return wanted_bytes; });
  start.resize(header_bytes);
  return start;
}

// Windows does not remove a file while it is mapped, so the folder must outlive the mappings.
struct StandIns {
  TemporaryFolder folder{"lockstep-headers-"};
  std::vector<std::shared_ptr<const MappedFile>> files;
};

fs::path make_place_for(const RemoteFile& file, const fs::path& folder) {
  fs::path path = folder / file.path;
  fs::create_directories(path.parent_path());
  return path;
}

}  // namespace

Checkpoint read_headers(RemoteRepository& remote, const std::string& commit,
                        const Listing& small_files, const Listing& weights,
                        const fs::path& snapshot, const fs::path& model) {
  std::vector<std::string> headers;
  size_t room_bytes = kMaxHeadersBytes;
  for (const RemoteFile& file : weights) {
    headers.push_back(read_header(remote, commit, file, room_bytes));
    room_bytes -= std::min(room_bytes, headers.back().size());
  }
  try {
    const auto stand_ins = std::make_shared<StandIns>();
    const fs::path& folder = stand_ins->folder.path();
    for (const RemoteFile& file : small_files)
      fs::copy_file(snapshot / file.path, make_place_for(file, folder));
    for (size_t i = 0; i < weights.size(); ++i) {
      File sparse(make_place_for(weights[i], folder), Open::kCreate);
      sparse.write(headers[i]);
      sparse.extend_sparsely(weights[i].size_bytes);
    }
    const fs::path stand_in =
        model == snapshot ? folder : folder / model.lexically_relative(snapshot);
    Checkpoint checkpoint = with_path_named(folder.string(), snapshot.string(), [&] {
      return open_checkpoint(stand_in, CheckpointParts::kHeaders);
    });
    checkpoint.path = model;
    stand_ins->folder.discard();
    stand_ins->files = checkpoint.files;
    for (auto& file : checkpoint.files) file = {stand_ins, file.get()};
    return checkpoint;
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::kSystem, "cannot keep the headers in a temporary folder: {}; check TMPDIR",
         error.code().message());
  }
}

}  // namespace lockstep::hub
