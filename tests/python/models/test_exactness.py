"""Engine settings never change a bit of the logits."""

import functools

import numpy as np
import pytest

from support.checkpoints import prompt_for
from support.program import assert_same_bits, relative_error

LENGTH = 600
SETUPS = [
    "llama-wide --kv f16",
    "mistral-wide --kv q8_0",
    "qwen2-yarn --kv f32",
    "gpt2-wide --kv f32",
    "llama-blocks --quant q4_0 --kv q8_0",
    "qwen3-blocks-tied --quant q8_0 --kv f16",
    "gpt2-blocks --quant q4_0 --kv f16",
]


@pytest.fixture(scope="module", params=SETUPS)
def logits(request, lockstep, tiny):
    """Runs one setup: in one step on one thread, unless the flags say otherwise."""
    name, *numerics = request.param.split()

    @functools.cache
    def compute(*flags, length=LENGTH):
        plain = ["--chunk", LENGTH, "--threads", 1]
        return lockstep.logits(tiny(name), prompt_for(name, length), *numerics, *plain, *flags)

    return compute


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_chunk_size_changes_no_bit(logits, chunk):
    assert_same_bits(logits("--chunk", chunk), logits())


@pytest.mark.parametrize("chunk", [1, LENGTH])
@pytest.mark.parametrize("threads", [2, 3, 7])
def test_thread_count_changes_no_bit(logits, threads, chunk):
    assert_same_bits(logits("--threads", threads, "--chunk", chunk), logits())


@pytest.mark.parametrize("context", [LENGTH, LENGTH + 1, 640])
def test_context_size_changes_no_bit(logits, context):
    assert_same_bits(logits("--ctx", context), logits())


def test_a_huge_context_changes_no_bit(lockstep, tiny):
    model, tokens = tiny("qwen2-yarn"), prompt_for("qwen2-yarn")
    huge = lockstep.logits(model, tokens, "--ctx", 1_000_000)
    assert_same_bits(huge, lockstep.logits(model, tokens))


@pytest.mark.parametrize("keep", [1, 70, LENGTH + 1])
def test_keep_gives_the_last_rows(logits, keep):
    assert_same_bits(logits("--keep", keep, "--chunk", 64), logits()[-keep:])


@pytest.mark.parametrize("length", [1, 129, 513])
def test_later_tokens_change_no_earlier_row(logits, length):
    assert_same_bits(logits(length=length), logits()[:length])


@pytest.mark.parametrize("name", ["llama-blocks", "gpt2-blocks"])
@pytest.mark.parametrize("numerics", ["none f32", "q8_0 f16", "q4_0 q8_0"])
def test_instruction_set_changes_no_bit(lockstep, tiny, isa, name, numerics):
    quant, kv = numerics.split()
    common = [tiny(name), prompt_for(name), "--quant", quant, "--kv", kv]
    assert_same_bits(
        lockstep.logits(*common, "--isa", isa, "--chunk", 37), lockstep.logits(*common)
    )


@pytest.mark.parametrize("name", ["llama-ungrouped", "qwen3", "gpt2"])
@pytest.mark.parametrize("kv", ["f16", "f32", "q8_0", "int8"])
def test_instruction_set_changes_no_bit_at_odd_sizes(lockstep, tiny, isa, name, kv):
    common = [tiny(name), prompt_for(name), "--kv", kv]
    assert_same_bits(lockstep.logits(*common, "--isa", isa), lockstep.logits(*common))


@pytest.mark.parametrize("name", ["llama-ungrouped", "gpt2", "qwen3_moe", "deepseek_v3"])
def test_bfloat16_activations_are_the_same_on_every_path(lockstep, tiny, isa, name):
    plain = [tiny(name), prompt_for(name)]
    expected = lockstep.logits(*plain, "--activations", "bf16")
    others = ["--isa", isa, "--chunk", 3, "--weight-ram", "1K"]
    assert_same_bits(lockstep.logits(*plain, "--activations", "bf16", *others), expected)
    # Any rounding can send a token to another expert, so the typical row is judged.
    errors = [relative_error(*rows) for rows in zip(expected, lockstep.logits(*plain), strict=True)]
    assert 0 < np.median(errors) < 2**-4


@pytest.mark.parametrize("quant", ["none", "q4_0"])
def test_a_real_model_gives_the_same_bits_on_every_path(lockstep, smollm2, quant):
    common = [smollm2, range(1000, 1024), "--quant", quant]
    expected = lockstep.logits(*common)
    assert_same_bits(lockstep.logits(*common, "--chunk", 1, "--threads", 1, "--ctx", 24), expected)
    assert_same_bits(lockstep.logits(*common, "--chunk", 7, "--threads", 3), expected)
