"""Tiny random checkpoints that `transformers` writes, and its float32 logits for them.

A new architecture is one more entry in CASES. Weights depend only on a tensor's name and shape, so
they are the same under every version of torch and NumPy, and cases of one shape share them.
"""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers.pytorch_utils import Conv1D

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Case:
    model_type: str
    settings: dict = field(default_factory=dict)

    def but(self, **settings):
        return replace(self, settings=self.settings | settings)

    def rope(self, rope_type, **parameters):
        return self.but(rope_parameters={"rope_type": rope_type, "rope_theta": 500.0} | parameters)


def dense(model_type, width, hidden, heads, kv_heads, **settings):
    shape = {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "num_hidden_layers": 2,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 0.01,  # large enough to be missed
        "vocab_size": 131,
    }
    return Case(model_type, shape | settings).rope("default")


def gpt2(width, heads, positions, **settings):
    shape = {"n_embd": width, "n_head": heads, "n_layer": 2, "n_positions": positions}
    return Case("gpt2", shape | {"layer_norm_epsilon": 0.01, "vocab_size": 131} | settings)


ORIGINAL = {"original_max_position_embeddings": 256}
# Small enough to keep as GGUF files.
LLAMA = dense("llama", 24, 37, 4, 2, head_dim=10, vocab_size=67)
QWEN2 = dense("qwen2", 28, 37, 2, 1, vocab_size=67)
QWEN3 = dense("qwen3", 22, 37, 3, 1, head_dim=12, vocab_size=67)

CASES = {
    "llama": LLAMA,
    "llama-tied": LLAMA.but(tie_word_embeddings=True),
    "llama-biased": LLAMA.but(attention_bias=True, mlp_bias=True),
    "llama-wide": dense("llama", 300, 523, 6, 2, num_hidden_layers=3),
    "llama-ungrouped": dense("llama", 90, 70, 5, 5),
    "llama-linear": LLAMA.rope("linear", factor=2.5),
    "llama-llama3": LLAMA.rope(
        "llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL
    ),
    "llama-yarn-mscale": LLAMA.rope("yarn", factor=4.0, mscale=2.0, mscale_all_dim=0.5, **ORIGINAL),
    "mistral": dense("mistral", 24, 41, 4, 1, head_dim=6, vocab_size=67, sliding_window=None),
    "mistral-wide": dense("mistral", 270, 261, 9, 3, head_dim=34, sliding_window=None),
    "qwen2": QWEN2,
    "qwen2-wide-tied": dense("qwen2", 266, 301, 7, 1, tie_word_embeddings=True),
    "qwen2-yarn": QWEN2.rope("yarn", factor=4.0, **ORIGINAL),
    "qwen3": QWEN3,
    "qwen3-wide-tied": dense("qwen3", 259, 277, 4, 2, head_dim=128, tie_word_embeddings=True),
    "qwen3-biased": QWEN3.but(attention_bias=True),
    "qwen3-yarn-tuned": QWEN3.rope(
        "yarn", factor=4.0, beta_fast=8.0, beta_slow=2.0, attention_factor=1.3, **ORIGINAL
    ),
    "qwen3-yarn-unrounded": QWEN3.rope("yarn", factor=4.0, truncate=False, **ORIGINAL),
    "gpt2": gpt2(21, 3, 320, vocab_size=67),
    "gpt2-wide": gpt2(270, 6, 640, n_inner=517),
    "gpt2-untied": gpt2(36, 4, 320, tie_word_embeddings=False),
    "gpt2-scaled-by-depth": gpt2(36, 4, 320, scale_attn_by_inverse_layer_idx=True),
    "gpt2-unscaled": gpt2(36, 4, 320, scale_attn_weights=False),
    # Rows of whole quantisation blocks: 32 values, or 256 for Q6_K.
    "llama-blocks": dense("llama", 96, 288, 6, 2),
    "qwen3-blocks-tied": dense("qwen3", 160, 96, 4, 2, head_dim=40, tie_word_embeddings=True),
    "gpt2-blocks": gpt2(96, 3, 640),
    "llama-256": dense("llama", 256, 256, 4, 2, head_dim=64, num_hidden_layers=1, vocab_size=67),
    # Has a tokenizer: see add_tokenizer.
    "llama-bytes": dense("llama", 40, 56, 4, 2, vocab_size=259, max_position_embeddings=2048),
}


def uniform(seed, count):
    """Float64 values in [0, 1)."""
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(4 * count), "<u4") / 2.0**32


def prompt_for(name, length=300):
    return (uniform("prompt", length) * CASES[name].settings["vocab_size"]).astype(int).tolist()


def random_weight(name, module, shape):
    """Scaled so that activations stay near 1 and each query prefers a few keys."""
    noise = (uniform(name, shape.numel()).reshape(shape) - 0.5) * 12**0.5
    if name.endswith("bias"):
        return 0.3 * noise
    if len(shape) == 1:
        return 1 + 0.3 * noise
    if isinstance(module, torch.nn.Embedding):
        return 0.5 * noise
    inputs = shape[0] if isinstance(module, Conv1D) else shape[1:].numel()
    return noise * (1.4 if any(part in name for part in ("q_proj", "k_proj")) else 1) / inputs**0.5


def build_model(case):
    settings = json.loads(json.dumps(case.settings)) | {"bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(case.model_type, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for name, parameter in model.named_parameters():
        module = model.get_submodule(name.rpartition(".")[0])
        parameter.data = torch.from_numpy(random_weight(name, module, parameter.shape)).float()
    return model.eval()


def load_model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def logits_of(model, tokens):
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].numpy()


@cache
def reference_logits(name):
    return logits_of(build_model(CASES[name]), prompt_for(name))


def edit_json(path, **changes):
    """Sets keys in a JSON file; None removes one."""
    values = json.loads(path.read_text()) | changes
    removed = {key for key, value in changes.items() if value is None}
    path.write_text(json.dumps({key: values[key] for key in values if key not in removed}))


CHAT_TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
END_TOKEN = 258


def add_tokenizer(folder):
    """A token for each byte, one merge and two special tokens, with a chat template."""
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "zz"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("z", "z")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|start|>", "<|end|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=CHAT_TEMPLATE
    ).save_pretrained(folder)
