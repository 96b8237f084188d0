"""Quantised SmolLM2 strays from float32 no further than it does under llama.cpp.

llama.cpp's side is recorded: see tests/fixtures/quality/README.md.
"""

import hashlib
import importlib.util
import json

import numpy as np
import pytest

from support.paths import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "quality"
RECORD = json.loads((FIXTURES / "figures.json").read_text())
LARGEST_RATIO = 1.05

spec = importlib.util.spec_from_file_location("quality", ROOT / "bench" / "quality.py")
quality = importlib.util.module_from_spec(spec)
spec.loader.exec_module(quality)


@pytest.fixture(scope="module")
def references(lockstep, smollm2):
    """Lockstep's float32, which test_real_models.py holds to that of `transformers`."""
    text = (FIXTURES / "text.txt").read_bytes()
    tokens = json.loads(lockstep.output("tokenize", smollm2, stdin=text))
    size = RECORD["window_tokens"]
    windows = [tokens[index * size : (index + 1) * size] for index in range(RECORD["windows"])]
    logits = (quality.scored_logits(lockstep.path, smollm2, w, ["--kv", "f32"]) for w in windows)
    return list(map(quality.Reference, windows, map(quality.log_softmax, logits)))


def test_the_reference_is_the_one_that_llama_cpp_was_measured_against(references):
    tokens = [token for reference in references for token in reference.window]
    assert hashlib.sha256(json.dumps(tokens).encode()).hexdigest() == RECORD["tokens_sha256"]
    loss = np.mean([reference.loss for reference in references])
    assert loss == pytest.approx(RECORD["float32_loss"], rel=1e-3)


@pytest.mark.parametrize("kv", quality.KV_TYPES)
@pytest.mark.parametrize("quant", ["q8_0", "q4_0"])
def test_mean_kl_is_level_with_llama_cpp(lockstep, smollm2, references, quant, kv):
    (row,) = [row for row in RECORD["rows"] if quant in row["file"].lower() and row["kv"] == kv]
    flags = ["--quant", quant, "--kv", kv]
    ours = quality.measure_lockstep(lockstep.path, smollm2, references, flags)
    assert 0 < ours.mean <= LARGEST_RATIO * row["llama_cpp"]["mean"]


@pytest.mark.parametrize("flags", [["--kv", "int8"], ["--activations", "bf16"]], ids=" ".join)
def test_faster_arithmetic_costs_a_kl_below_a_thousandth(lockstep, smollm2, references, flags):
    assert 0 < quality.measure_lockstep(lockstep.path, smollm2, references, flags).mean < 0.001


def test_divergence_runs_from_the_reference_to_the_candidate():
    p, q = np.float32([[0.5, 0.25, 0.25]]), np.float32([[0.1, 0.2, 0.7]])
    divergences = quality.Reference([0, 1], np.log(p)).divergences(np.log(q) + 3)
    assert divergences == pytest.approx([(p * np.log(p / q)).sum()], rel=1e-5)
