"""A missing, damaged or unsupported model gets one clear line, its exit code and no result."""

import struct

import pytest
import torch
from safetensors.torch import load_file, save_file

from support.cases import CASES
from support.checkpoints import build_model, edit_json
from support.gguf_files import FIXTURES, write_gguf
from support.program import CORRUPT, LIMIT, NOT_FOUND, NUMERIC, UNSUPPORTED, assert_refused

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n"
UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture
def run(lockstep):
    return lambda model, *flags: lockstep.attempt("run", model, "Hi", "--max-tokens", 2, *flags)


@pytest.fixture
def gguf(tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes((FIXTURES / "llama-bytes.gguf").read_bytes())
    return path


@pytest.fixture
def sharded(own_talker):
    (own_talker / "model.safetensors").unlink()
    build_model(CASES["llama-bytes"]).save_pretrained(own_talker, max_shard_size="60KB")
    return own_talker


def edit_tensors(folder, change):
    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path)


class TestMissing:
    @pytest.mark.parametrize("name", ["absent", "absent.gguf"])
    def test_a_path(self, run, tmp_path, name):
        assert_refused(run(tmp_path / name), NOT_FOUND, tmp_path / name)

    @pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
    def test_a_file_of_a_checkpoint(self, run, own_talker, name):
        (own_talker / name).unlink()
        assert_refused(run(own_talker), NOT_FOUND, own_talker, name)

    def test_a_shard(self, run, sharded):
        shard = next(sharded.glob("model-00002-*"))
        shard.unlink()
        assert_refused(run(sharded), NOT_FOUND, shard)

    def test_safetensors_beside_a_pickle(self, run, own_talker):
        (own_talker / "model.safetensors").rename(own_talker / "pytorch_model.bin")
        assert_refused(run(own_talker), NOT_FOUND, "save pytorch_model.bin as safetensors")

    @pytest.mark.parametrize(
        "name", ["config.json", "model.safetensors", "tokenizer.json", "chat_template.jinja"]
    )
    def test_a_file_behind_a_git_lfs_pointer(self, run, own_talker, name):
        (own_talker / name).write_text(LFS_POINTER)
        assert_refused(run(own_talker), CORRUPT, name, "git lfs pull")

    def test_a_gguf_file_behind_a_git_lfs_pointer(self, run, gguf):
        gguf.write_text(LFS_POINTER)
        assert_refused(run(gguf), CORRUPT, gguf, "git lfs pull")


class TestTruncated:
    CUTS = ((0, "empty"), *((size, "truncated") for size in (20, 300, 2000, 50_000, -1)))

    @pytest.mark.parametrize(("size", "phrase"), CUTS)
    def test_safetensors(self, run, own_talker, size, phrase):
        path = own_talker / "model.safetensors"
        path.write_bytes(path.read_bytes()[:size])
        assert_refused(run(own_talker), CORRUPT, path, phrase)

    @pytest.mark.parametrize(("size", "phrase"), CUTS)
    def test_gguf(self, run, gguf, size, phrase):
        gguf.write_bytes(gguf.read_bytes()[:size])
        assert_refused(run(gguf), CORRUPT, gguf, phrase)

    @pytest.mark.parametrize(
        "name",
        [
            "config.json",
            "generation_config.json",
            "model.safetensors.index.json",
            "tokenizer.json",
            "tokenizer_config.json",
        ],
    )
    def test_json(self, run, sharded, name):
        (sharded / name).write_bytes((sharded / name).read_bytes()[:40])
        assert_refused(run(sharded), CORRUPT, name, "JSON")


class TestInconsistent:
    @pytest.mark.parametrize(
        ("changes", "phrases"),
        [
            ({"intermediate_size": 57}, ["gate_proj", "[57, 40]", "[56, 40]"]),
            ({"vocab_size": 300}, ["embed_tokens", "[300, 40]", "[259, 40]"]),
            ({"num_hidden_layers": 3}, ["model.layers.2.", "missing"]),
            ({"num_hidden_layers": 1}, ["model.layers.1.", "no place"]),
            ({"num_key_value_heads": 3}, ["4 query and 3 KV heads"]),
            ({"num_attention_heads": 0}, ["num_attention_heads", "0"]),
            ({"attention_bias": True}, ["q_proj.bias", "missing"]),
            ({"hidden_size": None}, ["hidden_size", "missing"]),
            ({"hidden_size": "wide"}, ["hidden_size"]),
            ({"rms_norm_eps": -1}, ["rms_norm_eps", "-1"]),
            ({"model_type": None}, ["model_type", "missing"]),
            ({"rope_parameters": {"rope_type": "linear"}}, ["factor", "missing"]),
        ],
        ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
    )
    def test_settings(self, run, own_talker, changes, phrases):
        edit_json(own_talker / "config.json", **changes)
        assert_refused(run(own_talker), CORRUPT, own_talker, *phrases)

    def test_an_untied_model_without_a_head(self, run, own_talker):
        edit_tensors(own_talker, lambda tensors: tensors.pop("lm_head.weight"))
        assert_refused(run(own_talker), CORRUPT, "lm_head.weight", "missing")

    def test_swapped_shards(self, run, sharded):
        first, second = sorted(sharded.glob("model-*"))[:2]
        first.write_bytes(second.read_bytes())
        assert_refused(run(sharded), CORRUPT, first.name, "does not have it")

    def test_a_generation_default_out_of_range(self, run, own_talker):
        edit_json(own_talker / "generation_config.json", top_p=90)
        assert_refused(run(own_talker), CORRUPT, own_talker, "90")

    def test_a_web_page_saved_as_gguf(self, run, gguf):
        gguf.write_text("<!doctype html><title>Sign in</title>")
        assert_refused(run(gguf), CORRUPT, gguf, "expected a GGUF file")

    def test_a_gguf_header_that_claims_too_much(self, run, gguf):
        gguf.write_bytes(b"GGUF" + struct.pack("<IQ", 3, 2**60) + gguf.read_bytes()[16:])
        assert_refused(run(gguf), LIMIT, gguf, 2**60)


class TestUnsupported:
    @pytest.mark.parametrize(
        ("changes", "phrases"),
        [
            ({"model_type": "t5"}, ["'t5'", "llama"]),
            ({"hidden_act": "relu"}, ["hidden_act", "'relu'", "silu"]),
            ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, ["'dynamic'", "yarn"]),
            ({"rope_scaling": {"type": "longrope"}, "rope_parameters": None}, ["'longrope'"]),
            ({"rope_scaling": {"type": "dynamic", "factor": 2}}, ["'dynamic'"]),
            (
                {"quantization_config": {"quant_method": "bitsandbytes"}},
                ["bitsandbytes", "--quant"],
            ),
        ],
        ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
    )
    def test_settings(self, run, own_talker, changes, phrases):
        edit_json(own_talker / "config.json", **changes)
        assert_refused(run(own_talker), UNSUPPORTED, own_talker, *phrases)

    @pytest.mark.parametrize(
        ("dtype", "name"), [(torch.float64, "F64"), (torch.float8_e4m3fn, "F8_E4M3")]
    )
    def test_a_safetensors_type(self, run, own_talker, dtype, name):
        edit_tensors(own_talker, lambda tensors: tensors.update({UP: tensors[UP].to(dtype)}))
        assert_refused(run(own_talker), UNSUPPORTED, UP, name, "BF16")

    def test_a_gguf_type(self, run, gguf):
        write_gguf(build_model(CASES["llama-256"]), gguf, "F16", {"blk.0.ffn_up.weight": "TQ2_0"})
        assert_refused(run(gguf), UNSUPPORTED, "blk.0.ffn_up.weight", "TQ2_0", "Q8_0")

    def test_a_gguf_architecture(self, run, gguf):
        gguf.write_bytes(gguf.read_bytes().replace(b"llama", b"rwkv7"))
        assert_refused(run(gguf), UNSUPPORTED, gguf, "'rwkv7'", "llama")

    def test_a_gguf_version(self, run, gguf):
        gguf.write_bytes(b"GGUF\x01" + gguf.read_bytes()[5:])
        assert_refused(run(gguf), UNSUPPORTED, gguf, "version 1")

    def test_a_gguf_rope_scaling(self, run, gguf):
        def edit(writer):
            writer.add_string("llama.rope.scaling.type", "longrope")

        write_gguf(build_model(CASES["llama"]), gguf, "F32", edit=edit)
        assert_refused(run(gguf), UNSUPPORTED, gguf, "'longrope'")


@pytest.mark.parametrize("numerics", ["none f32", "none f16", "q8_0 q8_0", "q4_0 f16", "none int8"])
@pytest.mark.parametrize("part", ["mlp.up_proj", "self_attn.k_proj", "self_attn.v_proj"])
def test_a_nan_weight_fails_the_request(lockstep, run, own_talker, tmp_path, part, numerics):
    name, (quant, kv) = f"model.layers.1.{part}.weight", numerics.split()
    edit_tensors(own_talker, lambda tensors: tensors[name][3, 5].fill_(torch.nan))
    flags = ["--quant", quant, "--kv", kv]
    assert_refused(run(own_talker, *flags), NUMERIC, "not finite")
    out = tmp_path / "out.npy"
    result = lockstep.attempt("logits", own_talker, "--tokens", "1,2", "--out", out, *flags)
    assert_refused(result, NUMERIC, "not finite")
    assert list(tmp_path.iterdir()) == [own_talker]
