"""Writes small, valid checkpoints and images as seeds for the fuzzers of files."""

import base64
import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
from PIL import Image
from safetensors.numpy import save

CONFIG = {
    "model_type": "llama",
    "hidden_size": 4,
    "intermediate_size": 2,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "max_position_embeddings": 64,
    "tie_word_embeddings": True,
    "rope_scaling": {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 32},
}
# The name in safetensors, the name in GGUF, and the shape.
TENSORS = [
    ("embed_tokens", "token_embd", (3, 4)),
    ("norm", "output_norm", (4,)),
    ("layers.0.input_layernorm", "blk.0.attn_norm", (4,)),
    ("layers.0.self_attn.q_proj", "blk.0.attn_q", (4, 4)),
    ("layers.0.self_attn.k_proj", "blk.0.attn_k", (2, 4)),
    ("layers.0.self_attn.v_proj", "blk.0.attn_v", (2, 4)),
    ("layers.0.self_attn.o_proj", "blk.0.attn_output", (4, 4)),
    ("layers.0.post_attention_layernorm", "blk.0.ffn_norm", (4,)),
    ("layers.0.mlp.gate_proj", "blk.0.ffn_gate", (2, 4)),
    ("layers.0.mlp.up_proj", "blk.0.ffn_up", (2, 4)),
    ("layers.0.mlp.down_proj", "blk.0.ffn_down", (4, 2)),
]
BLOB_ARCHITECTURES = ["gemma3", "glm4moelite", "gptoss", "lfm2", "nemotron_h_omni", "qwen35"]
BLOB_TENSORS = [
    *["token_embd.weight", "output_norm.weight", "v.blk.0.ln1.weight", "blk.0.ssm_dt"],
    *[f"blk.0.{name}.weight" for name in ("attn_qkv", "attn_k_b", "ffn_down", "ffn_latent_out")],
]
# In the order in which recipe_fuzz.cpp takes them.
RECIPE_FILES = ["modules.json", "1_Pooling/config.json", "2_Dense/config.json"]
RECIPE_FILES += ["config_sentence_transformers.json", "sentence_bert_config.json", "config.json"]


def write_gguf(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_embedding_length(4)
    writer.add_feed_forward_length(2)
    writer.add_block_count(1)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_context_length(64)
    writer.add_rope_dimension_count(2)
    writer.add_token_list(["a", "b", "c"])
    for _, name, shape in TENSORS:
        writer.add_tensor(f"{name}.weight", np.ones(shape, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def mxfp4_checkpoint():
    """One gpt-oss layer with one expert, as its config.json and its tensors."""
    config = CONFIG | {"model_type": "gpt_oss", "hidden_size": 32, "intermediate_size": 32}
    config |= {"head_dim": 2, "num_local_experts": 1, "num_experts_per_tok": 1}
    config |= {"attention_bias": False, "quantization_config": {"quant_method": "mxfp4"}}
    shapes = {f"self_attn.{name}_proj.weight": (2, 32) for name in "kv"}
    shapes |= {f"{name}_layernorm.weight": (32,) for name in ["input", "post_attention"]}
    shapes |= {"self_attn.q_proj.weight": (4, 32), "self_attn.o_proj.weight": (32, 4)}
    shapes |= {"self_attn.sinks": (2,), "mlp.router.weight": (1, 32), "mlp.router.bias": (1,)}
    tensors = {f"layers.0.{name}": np.ones(shape, np.float16) for name, shape in shapes.items()}
    tensors["embed_tokens.weight"] = np.ones((3, 32), np.float16)
    tensors["norm.weight"] = np.ones(32, np.float16)
    for name, outputs in [("gate_up", 64), ("down", 32)]:
        prefix = f"layers.0.mlp.experts.{name}_proj"
        tensors[f"{prefix}_blocks"] = np.ones((1, outputs, 1, 16), np.uint8)
        tensors[f"{prefix}_scales"] = np.full((1, outputs, 1), 127, np.uint8)
        tensors[f"{prefix}_bias"] = np.ones((1, outputs), np.float16)
    return json.dumps(config).encode() + b"\0" + save(tensors)


def write_ollama_blob(path, architecture):
    """Too little for a model, but enough to reach each translation."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(34)
    writer.add_head_count(2)
    writer.add_head_count_kv(1)
    writer.add_sliding_window_pattern([True, False, True])
    writer.add_token_list(["<b>", "<0x00>", "a", "b", "c"])
    writer.add_token_types([1, 6, 1, 1, 4])
    for name in BLOB_TENSORS:
        writer.add_tensor(name, np.ones((4, 2), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def float_quantized_seed(folder):
    """The FP8 fixture, with its settings as compressed-tensors gives them."""
    weights = {"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [32, 128]}
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "config_groups": {"group_0": {"weights": weights}},
    }
    return json.dumps(config).encode() + b"\0" + (folder / "model.safetensors").read_bytes()


def write_images(folder):
    folder.mkdir(parents=True, exist_ok=True)
    picture = Image.frombytes("RGBA", (18, 10), np.random.default_rng(0).bytes(720))
    exif = Image.Exif()
    exif[0x112] = 6  # the orientation
    animated = {"save_all": True, "append_images": [picture.rotate(180)]}
    for name, mode, options in [
        ("baseline.jpg", "RGB", {"restart_marker_blocks": 1}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("grey.jpg", "L", {}),
        ("cmyk.jpg", "CMYK", {}),
        ("alpha.png", "RGBA", {}),
        ("palette.png", "P", {}),
        ("bits.png", "1", {}),
        ("lossy.webp", "RGBA", {}),
        ("lossless.webp", "RGB", {"lossless": True}),
        ("animated.webp", "RGBA", animated),
    ]:
        picture.convert(mode).save(folder / name, exif=exif, **options)
    (folder / "exif").write_bytes(exif.tobytes())
    text = base64.encodebytes((folder / "bits.png").read_bytes())
    (folder / "url").write_bytes(b"data:image/png;base64," + text)


def main(corpus):
    write_images(corpus / "image")
    for name in ["config", "gguf", "recipe", "safetensors", "session"]:
        (corpus / name).mkdir(parents=True, exist_ok=True)
    weights = save({f"{name}.weight": np.ones(shape, np.float16) for name, _, shape in TENSORS})
    (corpus / "safetensors" / "weights").write_bytes(weights)
    (corpus / "safetensors" / "index").write_text('{"weight_map": {"a": "1.safetensors"}}')
    (corpus / "config" / "llama").write_bytes(json.dumps(CONFIG).encode() + b"\0" + weights)
    (corpus / "config" / "mxfp4").write_bytes(mxfp4_checkpoint())
    write_gguf(corpus / "gguf" / "llama")
    for architecture in BLOB_ARCHITECTURES:
        write_ollama_blob(corpus / "gguf" / f"blob-{architecture}", architecture)
    fixtures = Path(__file__).parents[1] / "fixtures"
    for fixture in [*fixtures.glob("gguf/*.gguf"), fixtures / "scaled/nvfp4.gguf"]:
        shutil.copy(fixture, corpus / "gguf")
    for fixture in fixtures.glob("encoders/*.gguf"):
        shutil.copy(fixture, corpus / "gguf" / f"encoder-{fixture.name}")
    recipe = [(fixtures / "encoders/bert-modules" / name).read_bytes() for name in RECIPE_FILES]
    (corpus / "recipe" / "modules").write_bytes(b"\0".join(recipe))
    (corpus / "config" / "floats").write_bytes(float_quantized_seed(fixtures / "scaled/fp8"))
    for fixture in fixtures.glob("sessions/*.session"):
        shutil.copy(fixture, corpus / "session")
    (corpus / "receipt").mkdir(exist_ok=True)
    for index, line in enumerate((fixtures / "receipts/version-1.jsonl").read_bytes().splitlines()):
        (corpus / "receipt" / str(index)).write_bytes(line)
    for config in [*fixtures.glob("int4/*/config.json"), fixtures / "scaled/fp8/config.json"]:
        weights = config.with_name("model.safetensors").read_bytes()
        (corpus / "config" / config.parent.name).write_bytes(config.read_bytes() + b"\0" + weights)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
