"""--device and --gpu-ram, as far as they can be tried without a GPU."""

import os
import shutil

import pytest
from gguf import GGUFReader

from support.paths import FIXTURES
from support.program import INVALID_ARGUMENT, LIMIT, UNSUPPORTED, Program, assert_refused

MODEL = FIXTURES / "gguf" / "qwen3_moe.gguf"


def logits(program, tmp_path, *flags, **options):
    out = tmp_path / "logits.npy"
    return program.attempt("logits", MODEL, "--tokens", "1,2", "--out", out, *flags, **options)


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:one"])
def test_an_unknown_device_is_refused(lockstep, tmp_path, device):
    result = logits(lockstep, tmp_path, "--device", device)
    assert_refused(result, INVALID_ARGUMENT, "cpu, cuda or cuda:N", device)


def test_without_a_gpu_there_is_one_clear_line(lockstep, tmp_path):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert_refused(logits(lockstep, tmp_path, "--device", "cuda", env=hidden), UNSUPPORTED, "cuda")


def test_without_the_module_only_the_cpu_runs(lockstep, tmp_path):
    alone = Program(shutil.copy(lockstep.path, tmp_path), tmp_path)
    result = logits(alone, tmp_path, "--device", "cuda")
    assert_refused(result, UNSUPPORTED, "where nvcc is found", "liblockstep_cuda.so")
    assert logits(alone, tmp_path, "--device", "cpu").returncode == 0


def test_info_plans_for_a_stated_share_of_a_gpu(lockstep):
    flags = ["info", MODEL, "--device", "cuda", "--ctx", 64]
    whole = lockstep.json(*flags, "--gpu-ram", "1G")
    plan = whole["gpu"]
    assert plan["weight_bytes"] + plan["state_bytes"] + plan["scratch_bytes"] == 1 << 30
    [embedding] = [t for t in GGUFReader(MODEL).tensors if t.name == "token_embd.weight"]
    assert (plan["weight_bytes"], plan["weight_bytes_on_cpu"]) == (
        whole["memory"]["weight_bytes"] - embedding.n_bytes,  # which the host holds
        0,
    )

    tight = plan["weight_bytes"] + plan["scratch_bytes"] + whole["memory"]["state_bytes"] - 1
    split = lockstep.json(*flags, "--gpu-ram", tight)["gpu"]
    assert (split["expert_layers_on_cpu"], split["layers_on_cpu"]) == (1, 0)
    assert "the routed experts of 1 layer" in lockstep.output(*flags, "--gpu-ram", tight)
    assert_refused(lockstep.attempt(*flags, "--gpu-ram", "1M"), LIMIT, "even without weights")
    assert "gpu" not in lockstep.json("info", MODEL)


def test_info_shows_each_gpu_s_layers(lockstep):
    flags = ["info", MODEL, "--ctx", 64, "--gpu-ram", "1G", "--device"]
    one, two = (lockstep.json(*flags, device)["gpu"] for device in ("cuda", "cuda:3,1"))
    shares = [(each["index"], each["first_layer"], each["layers"]) for each in two["devices"]]
    assert shares == [(3, 1, 1), (1, 0, 1)]
    assert two["weight_bytes"] == one["weight_bytes"]
    assert two["state_bytes"] > 1.99 * one["state_bytes"]
    assert "layer 2, the head: " in lockstep.output(*flags, "cuda:3,1")


def test_info_plans_for_an_encoder_and_a_tower(lockstep, viewer):
    flags = ["--device", "cuda", "--gpu-ram", "1G"]
    assert (
        lockstep.json("info", FIXTURES / "encoders" / "bert.gguf", *flags)["gpu"]["weight_bytes"]
        > 0
    )
    assert "the head, the vision tower: " in lockstep.output("info", viewer, *flags)
