#include "formats/checkpoint.h"

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigBytes = 4 << 20;

Metadata read_json_settings(const fs::path& path) {
  const std::string text = read_text_file(path, kMaxConfigBytes);
  return with_subject(path.native(), [&] { return parse_json_metadata(text); });
}

const MappedFile& map_file(Checkpoint& checkpoint, const fs::path& path) {
  return *checkpoint.files.emplace_back(std::make_shared<MappedFile>(path));
}

void open_gguf(Checkpoint& checkpoint) {
  const MappedFile& file = map_file(checkpoint, checkpoint.path);
  with_subject(checkpoint.path.native(), [&] {
    GgufContents contents = parse_gguf(file.bytes());
    if (contents.metadata.integer("split.count").value_or(0) > 1) {
      fail(ErrorKind::kUnsupported,
           "this is one part of a split GGUF; join the parts with `llama-gguf-split --merge`");
    }
    checkpoint.settings = std::move(contents.metadata);
    checkpoint.tensors = std::move(contents.tensors);
  });
  checkpoint.format = Format::kGguf;
  for (auto& [name, tensor] : checkpoint.tensors) tensor.file = &file;
}

TensorMap open_safetensors(Checkpoint& checkpoint, const fs::path& path) {
  const MappedFile& file = map_file(checkpoint, path);
  TensorMap tensors = with_subject(path.native(), [&] { return parse_safetensors(file.bytes()); });
  for (auto& [name, tensor] : tensors) tensor.file = &file;
  return tensors;
}

void open_shards(Checkpoint& checkpoint, const fs::path& index_path) {
  const std::string text = read_text_file(index_path, kMaxSafetensorsHeaderBytes);
  const auto index = with_subject(index_path.native(), [&] { return parse_shard_index(text); });
  std::map<std::string, TensorMap> shards;
  for (const auto& [name, file] : index) {
    if (!shards.contains(file)) shards[file] = open_safetensors(checkpoint, checkpoint.path / file);
    auto tensor = shards[file].extract(name);
    if (tensor.empty()) {
      fail(ErrorKind::kCorrupt, "{} places tensor {} in {}, which does not have it",
           index_path.string(), excerpt(name), file);
    }
    checkpoint.tensors.insert(std::move(tensor));
  }
}

void open_tensors(Checkpoint& checkpoint) {
  const fs::path single = checkpoint.path / "model.safetensors";
  const fs::path index = checkpoint.path / "model.safetensors.index.json";
  if (is_present(single)) {
    checkpoint.tensors = open_safetensors(checkpoint, single);
  } else if (is_present(index)) {
    open_shards(checkpoint, index);
  } else {
    const bool is_pickled = is_present(checkpoint.path / "pytorch_model.bin");
    fail(ErrorKind::kNotFound, "{} has neither model.safetensors nor an index of shards{}",
         checkpoint.path.string(), is_pickled ? "; save pytorch_model.bin as safetensors" : "");
  }
}

}  // namespace

Checkpoint open_checkpoint(const fs::path& path, CheckpointParts parts) {
  Checkpoint checkpoint;
  checkpoint.path = path;
  std::error_code ignored;
  if (path.extension() == ".safetensors" || path.filename() == "config.json") {
    checkpoint.path = path.has_parent_path() ? path.parent_path() : ".";
  } else if (!fs::is_directory(path, ignored)) {
    open_gguf(checkpoint);
    return checkpoint;
  }

  const fs::path config = checkpoint.path / "config.json";
  if (!is_present(config)) {
    fail(ErrorKind::kNotFound, "{} has no config.json; give a checkpoint's folder or a GGUF file",
         checkpoint.path.string());
  }
  checkpoint.settings = read_json_settings(config);
  const fs::path generation = checkpoint.path / "generation_config.json";
  if (is_present(generation)) checkpoint.generation = read_json_settings(generation);
  if (parts == CheckpointParts::kSettingsAndTensors) open_tensors(checkpoint);
  return checkpoint;
}

}  // namespace lockstep
