"""A tiny GGUF model with a tokenizer, and a hub cache and an Ollama store to keep models in."""

import hashlib
import json
import shutil

import gguf
import torch
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from support.gguf_files import write_gguf

CONTROLS = ["<s>", "<|im_start|>", "<|im_end|>"]
# As in Qwen's vocabularies, these are whole tokens that are not special.
FILLERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|repo_name|>", "<|file_sep|>"]
TOKENS = [bytes_to_unicode()[byte] for byte in range(256)] + ["zz", *CONTROLS, *FILLERS]
GO_CHATML = "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"


def write_coder(path, seed=0, fillers=FILLERS, keys=None):
    """A byte's token is its value. It has no chat template."""
    torch.manual_seed(seed)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    shape |= {"num_attention_heads": 2, "max_position_embeddings": 1024}
    config = transformers.LlamaConfig(vocab_size=len(TOKENS), initializer_range=0.2, **shape)

    def add_vocabulary(writer):
        kinds = [gguf.TokenType.NORMAL] * 257 + [gguf.TokenType.CONTROL] * len(CONTROLS)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(TOKENS[: -len(FILLERS)] + fillers)
        writer.add_token_types(kinds + [gguf.TokenType.USER_DEFINED] * len(FILLERS))
        writer.add_token_merges(["z z"])
        writer.add_bos_token_id(TOKENS.index("<s>"))
        writer.add_eos_token_id(TOKENS.index("<|im_end|>"))
        writer.add_add_bos_token(True)
        for key, value in (keys or {}).items():
            writer.add_uint32(key, value)

    return write_gguf(transformers.LlamaForCausalLM(config), path, "F32", edit=add_vocabulary)


class Stores:
    def __init__(self, folder):
        self.hub = folder / "hub"
        self.ollama = folder / "ollama"
        self.environment = {"HF_HUB_CACHE": str(self.hub), "OLLAMA_MODELS": str(self.ollama)}
        self.environment["HF_HUB_OFFLINE"] = "1"

    def download(self, repository, files):
        """`files` is a checkpoint's folder, or maps names to files."""
        folder = self.hub / f"models--{repository.replace('/', '--')}"
        snapshot = folder / "snapshots" / ("a" * 40)
        for part in (snapshot, folder / "refs", folder / "blobs"):
            part.mkdir(parents=True, exist_ok=True)
        (folder / "refs/main").write_text(snapshot.name)
        if not isinstance(files, dict):
            files = {path.name: path for path in files.iterdir() if path.is_file()}
        for name, path in files.items():
            blob = hashlib.sha256(path.read_bytes()).hexdigest()
            shutil.copy(path, folder / "blobs" / blob)
            (snapshot / name).symlink_to(f"../../blobs/{blob}")

    def pull_with_ollama(self, place, **parts):
        """`place` is as in "library/name/tag". Each part is a file or a text."""
        (self.ollama / "blobs").mkdir(parents=True, exist_ok=True)
        layers = []
        for kind, part in parts.items():
            content = part.encode() if isinstance(part, str) else part.read_bytes()
            digest = hashlib.sha256(content).hexdigest()
            (self.ollama / "blobs" / f"sha256-{digest}").write_bytes(content)
            media_type = f"application/vnd.ollama.image.{kind}"
            layers.append({"mediaType": media_type, "digest": f"sha256:{digest}"})
        manifest = self.ollama / "manifests/registry.ollama.ai" / place
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text(json.dumps({"schemaVersion": 2, "layers": layers}))
        return manifest
