#include "formats/checkpoint.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/message_text.h"
#include "formats/file_names.h"
#include "formats/fp8_checkpoint.h"
#include "formats/gguf.h"
#include "formats/gguf_roles.h"
#include "formats/mxfp4_checkpoint.h"
#include "formats/ollama_dialect.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxConfigBytes = 4 << 20;
constexpr std::string_view kApartSchemeName = "quantize_config.json";

Metadata read_json_settings(const fs::path& path, std::string* kept_text = nullptr) {
  const std::string text = read_text_file(path, kMaxConfigBytes);
  if (kept_text != nullptr) *kept_text += text;
  return with_subject(path.string(), [&] { return parse_json_metadata(text); });
}

const MappedFile& map_file(Checkpoint& checkpoint, const fs::path& path) {
  const MappedFile* sibling = checkpoint.files.empty() ? nullptr : checkpoint.files[0].get();
  return *checkpoint.files.emplace_back(std::make_shared<MappedFile>(path, sibling));
}

GgufContents open_gguf_file(Checkpoint& checkpoint, const fs::path& path) {
  const MappedFile& file = map_file(checkpoint, path);
  GgufContents contents = with_subject(path.string(), [&] { return parse_gguf(file.bytes()); });
  for (auto& [name, tensor] : contents.tensors) tensor.file = &file;
  return contents;
}

// Adds the tensors of one part, and returns its settings.
Metadata open_gguf_part(Checkpoint& checkpoint, const SplitName& split, size_t part) {
  const fs::path path = split.of_part(part);
  if (!is_present(path)) {
    fail(ErrorKind::kNotFound, "{} is missing; all {} parts of the model must be in one folder",
         path.string(), split.count);
  }
  GgufContents contents = open_gguf_file(checkpoint, path);
  with_subject(path.string(), [&] {
    const int64_t index = contents.metadata.integer("split.no").value_or(0);
    const int64_t count = contents.metadata.integer("split.count").value_or(1);
    if (std::cmp_not_equal(index, part - 1) || std::cmp_not_equal(count, split.count)) {
      fail(ErrorKind::kCorrupt, "by its name this is part {} of {}, but it holds part {} of {}",
           part, split.count, static_cast<uint64_t>(index) + 1, count);
    }
    checkpoint.tensors.merge(contents.tensors);
    if (!contents.tensors.empty()) {
      fail(ErrorKind::kCorrupt, "tensor {} is also in an earlier part",
           excerpt(contents.tensors.begin()->first));
    }
  });
  return std::move(contents.metadata);
}

// The user may name any part of a split model. The first part has the settings.
void open_gguf_parts(Checkpoint& checkpoint, CheckpointParts parts) {
  GgufContents contents = open_gguf_file(checkpoint, checkpoint.path);
  const int64_t count = with_subject(checkpoint.path.string(), [&] {
    return contents.metadata.integer("split.count").value_or(0);
  });
  if (count <= 1) {
    checkpoint.settings = std::move(contents.metadata);
    checkpoint.tensors = std::move(contents.tensors);
    return;
  }
  const std::optional<SplitName> split = parse_split_name(checkpoint.path.string());
  if (!split) {
    fail(ErrorKind::kNotFound,
         "{} is one of {} parts; to find the others, their names must end as in "
         "-00001-of-{:05}.gguf",
         checkpoint.path.string(), count, count);
  }
  checkpoint.files.clear();
  checkpoint.path = split->of_part(1);
  checkpoint.settings = open_gguf_part(checkpoint, *split, 1);
  if (parts == CheckpointParts::kSettings) return;
  for (size_t part = 2; part <= split->count; ++part) open_gguf_part(checkpoint, *split, part);
}

Checkpoint open_gguf(const fs::path& path, CheckpointParts parts) {
  Checkpoint checkpoint = {
      .path = path, .format = Format::kGguf, .has_values = parts != CheckpointParts::kHeaders};
  open_gguf_parts(checkpoint, parts);
  with_subject(checkpoint.path.string(), [&] { translate_ollama_dialect(checkpoint); });
  return checkpoint;
}

TensorMap open_safetensors(Checkpoint& checkpoint, const fs::path& path) {
  const MappedFile& file = map_file(checkpoint, path);
  TensorMap tensors = with_subject(path.string(), [&] { return parse_safetensors(file.bytes()); });
  for (auto& [name, tensor] : tensors) tensor.file = &file;
  return tensors;
}

void open_shards(Checkpoint& checkpoint, const fs::path& index_path) {
  const std::string text = read_text_file(index_path, kMaxSafetensorsHeaderBytes);
  const auto index = with_subject(index_path.string(), [&] { return parse_shard_index(text); });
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

// AutoGPTQ gives the file a name of its own.
fs::path single_file(const fs::path& folder) {
  fs::path usual = folder / "model.safetensors";
  if (is_present(usual)) return usual;
  std::vector<std::string> others = names_in(folder);
  std::erase_if(others, [](const std::string& name) { return !is_autogptq_name(name); });
  return others.size() == 1 ? folder / others[0] : usual;
}

void open_tensors(Checkpoint& checkpoint) {
  const fs::path single = single_file(checkpoint.path);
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

// The GGUF model that a folder stands for. Publishers often put a config.json beside such files,
// so safetensors come first only if the folder has what is wanted of them.
std::optional<fs::path> gguf_model_in(const fs::path& folder, CheckpointParts parts) {
  if (is_present(folder / "config.json") &&
      (is_present(single_file(folder)) || is_present(folder / "model.safetensors.index.json") ||
       (parts == CheckpointParts::kSettings && is_present(folder / "tokenizer.json"))))
    return std::nullopt;
  std::vector<std::string> names = names_in(folder);
  std::error_code ignored;
  // A hidden file is a tool's own, such as the "._" copy that macOS leaves on other file systems.
  std::erase_if(names, [&](const std::string& name) {
    return name.starts_with('.') || fs::is_directory(folder / name, ignored);
  });
  std::ranges::sort(names);
  names = gguf_models_among(std::move(names));
  if (names.empty()) return std::nullopt;
  if (names.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "{} has {} GGUF models; name one of them: {}",
         folder.string(), names.size(), list_text(names));
  }
  return folder / names[0];
}

}  // namespace

Checkpoint open_checkpoint(const fs::path& path, CheckpointParts parts) {
  Checkpoint checkpoint = {.path = path, .has_values = parts != CheckpointParts::kHeaders};
  std::error_code ignored;
  if (path.extension() == ".safetensors" || path.filename() == "config.json") {
    checkpoint.path = path.has_parent_path() ? path.parent_path() : ".";
  } else if (!fs::is_directory(path, ignored)) {
    return open_gguf(path, parts);
  } else if (const std::optional<fs::path> file = gguf_model_in(path, parts)) {
    return open_gguf(*file, parts);
  }

  const fs::path config = checkpoint.path / "config.json";
  if (!is_present(config)) {
    fail(ErrorKind::kNotFound, "{} has no config.json; give a checkpoint's folder or a GGUF file",
         checkpoint.path.string());
  }
  checkpoint.settings = read_json_settings(config, &checkpoint.settings_text);
  const fs::path generation = checkpoint.path / "generation_config.json";
  if (is_present(generation)) checkpoint.generation = read_json_settings(generation);
  if (parts == CheckpointParts::kSettings) return checkpoint;
  const std::optional<Int4Scheme> scheme = int4_scheme_of(checkpoint);
  open_tensors(checkpoint);
  if (const fs::path apart = checkpoint.path / kApartSchemeName; scheme && is_present(apart))
    checkpoint.settings_text += read_text_file(apart, kMaxConfigBytes);
  with_subject(checkpoint.path.string(), [&] {
    gather_fp8_tensors(checkpoint.settings, checkpoint.tensors);
    if (scheme) gather_int4_tensors(*scheme, checkpoint.tensors, checkpoint.has_values);
    gather_mxfp4_tensors(checkpoint.settings, checkpoint.tensors);
  });
  return checkpoint;
}

Checkpoint open_tensor_file(const fs::path& path) {
  Checkpoint checkpoint = open_checkpoint(path, CheckpointParts::kSettings);
  checkpoint.tensors = open_safetensors(checkpoint, path);
  with_subject(path.string(), [&] { gather_fp8_tensors(checkpoint.settings, checkpoint.tensors); });
  checkpoint.path = path;
  return checkpoint;
}

void add_tensors_of_subfolder(Checkpoint& checkpoint, const std::string& folder) {
  const fs::path path = checkpoint.path / folder / "model.safetensors";
  if (!is_present(path) && is_present(path.parent_path() / "pytorch_model.bin"))
    fail(ErrorKind::kNotFound, "{} is missing; save pytorch_model.bin as safetensors",
         path.string());
  for (auto& [name, tensor] : open_safetensors(checkpoint, path))
    checkpoint.tensors[fmt::format("{}/{}", folder, name)] = std::move(tensor);
}

std::optional<Int4Scheme> int4_scheme_of(const Checkpoint& checkpoint) {
  std::optional<Int4Scheme> scheme =
      with_subject(checkpoint.path.string(), [&] { return read_int4_scheme(checkpoint.settings); });
  const fs::path apart = checkpoint.path / kApartSchemeName;
  if (scheme || !is_present(apart)) return scheme;
  const Metadata settings = read_json_settings(apart);
  return with_subject(apart.string(), [&] { return read_gptq_scheme(settings); });
}

}  // namespace lockstep
