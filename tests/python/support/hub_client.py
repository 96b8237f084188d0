"""A made-up repository, and the program as a client of the loopback hub."""

import json
import os
import random
import subprocess
from pathlib import Path

from support.fake_hub import blob_name

MODEL = "owner/tiny"
WEIGHTS = random.Random(0).randbytes(400_000)
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 128,
}
SMALL = {
    "config.json": json.dumps(CONFIG).encode(),
    "generation_config.json": b'{"eos_token_id": 1}',
    "tokenizer.json": b'{"model": {"type": "BPE"}}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
}
SINGLE = SMALL | {"model.safetensors": WEIGHTS}
SHARDS = {"one.safetensors": WEIGHTS[:1000], "two.safetensors": WEIGHTS[1000:3000]}
INDEX = json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}).encode()
SHARDED = SMALL | SHARDS | {"model.safetensors.index.json": INDEX}
GGUF = {"tiny-Q4_0.gguf": b"four", "Q8_0/tiny #1-Q8_0.gguf": b"eight", "mmproj-Q8_0.gguf": b"eye"}
UNWANTED = dict.fromkeys(
    [
        *("README.md", "pytorch_model.bin", "onnx/config.json"),
        *("consolidated.safetensors", "params.json"),  # Mistral's second copy
        *("original/model.safetensors", "original/config.json", "metal/model.bin"),  # gpt-oss's
    ],
    b"unwanted",
)


class Client:
    """Runs the program with a cache of its own and none of the caller's settings."""

    def __init__(self, build, home, endpoint):
        self.build, self.home = build, home
        self.cache = home / ".cache" / "huggingface" / "hub"
        self.repository = self.cache / "models--owner--tiny"
        self.partial = self.repository / "blobs" / f"{blob_name('.bin', WEIGHTS)}.incomplete"
        self.variables = {"HOME": home, "HF_ENDPOINT": endpoint}

    def start(self, command, model=MODEL, **variables):
        # `lockstep info` would go on to open these made-up files.
        program = "lockstep" if command == "pull" else "hub_tool"
        return subprocess.Popen(
            [self.build / program, command, model],
            env=self.variables | variables,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def path(self, *arguments, **variables):
        return path_from(self.start(*arguments, **variables))

    def error(self, *arguments, notices=0, **variables):
        process = self.start(*arguments, **variables)
        output, errors = process.communicate(timeout=60)
        lines = errors.splitlines()
        assert process.returncode > 0 and not output
        assert 1 <= len(lines) <= 1 + notices and lines[-1].startswith("lockstep: "), errors
        return lines[-1]

    def leave_partial(self, content):
        self.partial.parent.mkdir(parents=True)
        self.partial.write_bytes(content)


def path_from(process):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return Path(output.removesuffix("\n"))


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def layout(repository):
    """Every link with its target, and every file with its content."""

    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return json.loads(path.read_text()) if path.parent.name == "trees" else path.read_bytes()

    return {p.relative_to(repository): describe(p) for p in repository.rglob("*") if p.is_file()}
