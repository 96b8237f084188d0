// The files that name a server's models: its config file, and Ollama's manifests. Also the list of
// a model's GPUs.
#include <cstdlib>

#include "cli/input/models_file.h"
#include "engine/host/gpu_indices.h"
#include "formats/ollama_store.h"
#include "lockstep/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    if (gpu_indices({.device = "cuda:" + std::string(text)}).empty()) std::abort();
  } catch (const Error&) {  // it may still be a file
  }
  try {
    cli::parse_models_file(text);
  } catch (const Error&) {  // it may still be a manifest
  }
  try {
    const OllamaManifest manifest = parse_ollama_manifest(text);
    for (const std::string& blob : {manifest.model, manifest.projector, manifest.go_template,
                                    manifest.system, manifest.parameters}) {
      if (blob.find_first_of("/\\.") != blob.npos) std::abort();
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
