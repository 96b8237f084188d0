"""DeepSeek V3's files in all their forms, and what its latent cache holds."""

import shutil

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from support.checkpoints import build_model, edit_json, prompt_for, reference_logits, uniform
from support.families.deepseek_v3 import latent
from support.gguf_files import FIXTURES
from support.int4_files import Packing, write_packed
from support.program import (
    LIMIT,
    UNSUPPORTED,
    assert_refused,
    assert_same_bits,
    relative_error,
)
from support.stores import entries

SPLIT = FIXTURES / "deepseek_v3.gguf"
TOKENS = prompt_for("deepseek_v3", 140)
Q8_0 = gguf.GGMLQuantizationType.Q8_0


class Deepseek2File:
    """The converted case's settings and tensors, to be changed and written again."""

    def __init__(self):
        reader = gguf.GGUFReader(SPLIT)
        self.settings = {
            name.removeprefix("deepseek2."): field.contents()
            for name, field in reader.fields.items()
            if name.startswith("deepseek2.")
        }
        self.tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}

    def join_keys_and_values(self):
        """As the converter wrote them before it split attn_kv_b."""
        for name in ["attention.key_length", "attention.value_length"]:
            self.settings[name] = self.settings.pop(f"{name}_mla")
        self.settings["attention.head_count_kv"] = self.settings["attention.head_count"]
        for name in [name for name in self.tensors if "attn_k_b" in name]:
            keys, values = self.tensors.pop(name), self.tensors.pop(name.replace("k_b", "v_b"))
            both = np.concatenate([keys.swapaxes(1, 2), values], axis=1)
            self.tensors[name.replace("k_b", "kv_b")] = both.reshape(-1, both.shape[-1])
        return self

    def randomise(self, name, *shape):
        values = uniform(name, int(np.prod(shape))).reshape(shape) - 0.5
        self.tensors[name] = values.astype(np.float32)

    def write(self, path):
        """Tensors of bytes are Q8_0."""
        writer = gguf.GGUFWriter(path, "deepseek2")
        for name, value in self.settings.items():
            writer.add_key_value(f"deepseek2.{name}", value, gguf.GGUFValueType.get_type(value))
        for name, values in self.tensors.items():
            kind = Q8_0 if values.dtype == np.uint8 else None
            writer.add_tensor(name, np.ascontiguousarray(values), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


@pytest.mark.parametrize("quant", ["none", "q8_0", "q4_0"])
def test_every_form_of_the_heads_matrices_gives_the_same_bits(lockstep, tiny, tmp_path, quant):
    expected = lockstep.logits(SPLIT, TOKENS, "--quant", quant)
    file = Deepseek2File().join_keys_and_values()
    joined = file.write(tmp_path / "joined.gguf")
    file.tensors |= Deepseek2File().tensors
    for model in [joined, file.write(tmp_path / "both.gguf"), tiny("deepseek_v3")]:
        assert_same_bits(lockstep.logits(model, TOKENS, "--quant", quant), expected)


def test_a_quantised_attn_kv_b_is_transposed_exactly(lockstep, tmp_path):
    """Its keys' matrices have more than one panel of rows, and of columns."""
    file = Deepseek2File().join_keys_and_values()
    file.settings |= {"attention.kv_lora_rank": 96, "attention.key_length": 70 + 6}
    names = [f"blk.{block}.attn_kv_b.weight" for block in range(2)]
    for name in names:
        file.randomise(name, 3 * (70 + 7), 96)
        file.randomise(name.replace("kv_b", "kv_a_mqa"), 96 + 6, 23)
        file.randomise(name.replace("kv_b", "kv_a_norm"), 96)
        file.randomise(name.replace("kv_b", "q_b"), 3 * (70 + 6), 11)
        file.tensors[name] = gguf.quants.quantize(file.tensors[name], Q8_0)
    quantised = file.write(tmp_path / "quantised.gguf")
    for name in names:
        file.tensors[name] = gguf.quants.dequantize(file.tensors[name], Q8_0)
    expected = lockstep.logits(file.write(tmp_path / "decoded.gguf"), TOKENS)
    assert_same_bits(lockstep.logits(quantised, TOKENS, "--activations", "f32"), expected)


def test_a_kv_b_proj_of_packed_integers_is_transposed_exactly_unless_reordered(lockstep, tmp_path):
    case = latent("deepseek_v3", 32, 2, 32, 64, 8, 24, 16, first_k_dense_replace=2)
    model = build_model(case.but(intermediate_size=32))
    write_packed(model, Packing("gptq", 32), tmp_path)
    logits = lockstep.logits(tmp_path / "packed", TOKENS, "--activations", "f32")
    assert_same_bits(logits, lockstep.logits(tmp_path / "plain", TOKENS))

    write_packed(model, Packing("gptq", 32, desc_act=True), tmp_path)
    assert_refused(lockstep.attempt("info", tmp_path / "packed"), UNSUPPORTED, "desc_act")


def test_quantising_at_load_stays_near_float32(lockstep, tiny):
    """Q8_0 rounds to 2^-7 of a block; the bound is eight such steps."""
    name = "deepseek_v3-wide"
    logits = lockstep.logits(tiny(name), prompt_for(name), "--quant", "q8_0", "--kv", "f32")
    assert 0 < relative_error(logits, reference_logits(name)) < 2**-4


def test_a_file_of_v3_s_shape_that_omits_its_groups_is_routed_by_them(lockstep, tmp_path):
    """It has 61 blocks, and 256 experts in the last."""
    file = Deepseek2File()
    small, file.tensors = file.tensors, {}
    for name, values in small.items():
        blocks = range(60) if name.startswith("blk.0.") else [0]
        for block in blocks:
            file.tensors[name.replace("blk.1.", "blk.60.").replace("blk.0.", f"blk.{block}.")] = (
                values
            )
    for name, values in list(file.tensors.items()):
        if any(part in name for part in ["_exps", "gate_inp", "exp_probs"]):
            file.randomise(name, 256, *values.shape[1:])
    file.settings |= {"block_count": 61, "expert_count": 256, "expert_used_count": 8}
    del file.settings["expert_group_count"], file.settings["expert_group_used_count"]

    def logits(**groups):
        file.settings |= groups
        return lockstep.logits(file.write(tmp_path / "model.gguf"), TOKENS[:9])

    unstated = logits()
    assert_same_bits(unstated, logits(expert_group_count=8, expert_group_used_count=4))
    assert not np.array_equal(unstated, logits(expert_group_count=1, expert_group_used_count=1))


def test_an_mtp_layer_changes_no_bit(lockstep, tiny, tmp_path):
    expected = lockstep.logits(SPLIT, TOKENS)
    folder = shutil.copytree(tiny("deepseek_v3"), tmp_path / "model")
    tensors = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    for name in [name for name in tensors if ".layers.1." in name]:
        tensors[name.replace(".layers.1.", ".layers.2.")] = tensors[name].clone()
    tensors["model.layers.2.eh_proj.weight"] = torch.ones(23, 46)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert_same_bits(lockstep.logits(folder, TOKENS), expected)

    file = Deepseek2File()
    file.settings |= {"block_count": 3, "nextn_predict_layers": 1}
    file.randomise("blk.2.nextn.eh_proj.weight", 23, 46)
    assert_same_bits(lockstep.logits(file.write(tmp_path / "mtp.gguf"), TOKENS), expected)


@pytest.mark.parametrize(
    ("changes", "code", "phrase"),
    [
        ({"scoring_func": "softmax"}, UNSUPPORTED, "scoring_func"),
        ({"topk_method": "greedy"}, UNSUPPORTED, "topk_method"),
        ({"partial_rotary_factor": 0.7}, UNSUPPORTED, "partial_rotary_factor"),
        ({"kv_lora_rank": 571}, LIMIT, "577"),
    ],
)
def test_settings_that_would_be_misread_are_refused(
    lockstep, tiny, tmp_path, changes, code, phrase
):
    folder = shutil.copytree(tiny("deepseek_v3"), tmp_path / "model")
    edit_json(folder / "config.json", **changes)
    assert_refused(lockstep.attempt("info", folder), code, phrase)


@pytest.mark.parametrize("is_stated", [False, True])
def test_deepseek_v2_is_refused(lockstep, tmp_path, is_stated):
    file = Deepseek2File()
    if is_stated:
        file.settings["expert_gating_func"] = int(gguf.ExpertGatingFuncType.SOFTMAX)
    else:
        del file.tensors["blk.1.exp_probs_b.bias"]
    result = lockstep.attempt("info", file.write(tmp_path / "v2.gguf"))
    assert_refused(result, UNSUPPORTED, "V2")


@pytest.mark.parametrize(
    ("kv", "layer_bytes"), [("f32", 2304), ("f16", 1152), ("q8_0", 612), ("int8", 584)]
)
def test_a_token_s_latent_vector_is_held_and_stored_once(lockstep, tiny, tmp_path, kv, layer_bytes):
    model = tiny("deepseek_v3-wide")
    assert lockstep.json("info", model, "--kv", kv)["kv_bytes_per_token"] == 2 * layer_bytes
    lockstep.logits(model, TOKENS[:128], "--kv", kv, "--keep", 1, "--cache-dir", tmp_path)
    stored = sum(path.stat().st_size for path in entries(tmp_path))
    assert 1 <= stored / (128 * 2 * layer_bytes) < 1.02
