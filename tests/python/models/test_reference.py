"""Logits of tiny safetensors checkpoints against `transformers` in float32."""

import json
import shutil

import pytest
import torch

from support.case import FULL, SLIDING
from support.cases import CASES, MISTAKES
from support.checkpoints import (
    build_model,
    edit_json,
    load_model,
    logits_of,
    prompt_for,
    reference_logits,
    scales_by_one_plus_weight,
)
from support.program import TOLERANCE, assert_same_bits, relative_error

SCALED = [
    name
    for name, case in CASES.items()
    if case.settings.get("rope_parameters", {}).get("rope_type", "default") != "default"
]
WIDE = [name for name in CASES if "-wide" in name]
FAR = 10 * TOLERANCE


@pytest.mark.parametrize("name", CASES)
def test_float32_logits_match_transformers(lockstep, tiny, name):
    logits = lockstep.logits(tiny(name), prompt_for(name), "--kv", "f32")
    assert relative_error(logits, reference_logits(name)) < TOLERANCE


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", WIDE)
def test_half_precision_weights_are_computed_in_float32(lockstep, tmp_path, name, dtype):
    build_model(CASES[name]).to(dtype).save_pretrained(tmp_path)
    tokens = prompt_for(name, 140)
    logits = lockstep.logits(tmp_path, tokens, "--kv", "f32")
    assert relative_error(logits, logits_of(load_model(tmp_path), tokens)) < TOLERANCE


@pytest.mark.parametrize("name", ["llama-wide", "gpt2-wide"])
def test_shards_give_the_bits_of_a_single_file(lockstep, tiny, tmp_path, name):
    build_model(CASES[name]).save_pretrained(tmp_path, max_shard_size="1MB")
    assert len(list(tmp_path.glob("model-*.safetensors"))) > 2
    tokens = prompt_for(name)
    assert_same_bits(lockstep.logits(tmp_path, tokens), lockstep.logits(tiny(name), tokens))


@pytest.mark.parametrize("type_key", ["rope_type", "type"])
@pytest.mark.parametrize("name", SCALED)
def test_legacy_rope_scaling_is_understood(lockstep, tiny, tmp_path, name, type_key):
    config = shutil.copytree(tiny(name), tmp_path / "model") / "config.json"
    scaling = json.loads(config.read_text())["rope_parameters"]
    theta = scaling.pop("rope_theta")
    scaling[type_key] = scaling.pop("rope_type")
    edit_json(config, rope_parameters=None, rope_scaling=scaling, rope_theta=theta)
    logits = lockstep.logits(config.parent, prompt_for(name), "--kv", "f32")
    assert relative_error(logits, reference_logits(name)) < TOLERANCE


@pytest.mark.parametrize(("kv", "tolerance"), [("f16", 2**-8), ("q8_0", 2**-4), ("int8", 2**-4)])
@pytest.mark.parametrize("name", WIDE)
def test_rounded_keys_and_values_stay_near_float32(lockstep, tiny, name, kv, tolerance):
    """The bound is eight steps of the type: 2^-11 for f16, and 2^-7 of a block for the others."""
    logits = lockstep.logits(tiny(name), prompt_for(name), "--kv", kv)
    assert relative_error(logits, reference_logits(name)) < tolerance


class TestTheCasesWouldShowAMistake:
    """Each makes `transformers` commit one, and expects logits far outside the tolerance."""

    @pytest.mark.parametrize("name", SCALED)
    def test_in_rope_scaling(self, name):
        unscaled = CASES[name].settings["rope_parameters"] | {"rope_type": "default"}
        logits = logits_of(build_model(CASES[name].but(rope_parameters=unscaled)), prompt_for(name))
        assert relative_error(logits, reference_logits(name)) > FAR

    @pytest.mark.parametrize(
        ("name", "key"),
        [
            ("llama-yarn-mscale", "mscale"),
            ("qwen3-yarn-tuned", "attention_factor"),
            ("qwen3-yarn-tuned", "beta_fast"),
            ("qwen3-yarn-tuned", "beta_slow"),
            ("qwen3-yarn-unrounded", "truncate"),
        ],
    )
    def test_in_one_yarn_parameter(self, name, key):
        parameters = dict(CASES[name].settings["rope_parameters"])
        del parameters[key]
        model = build_model(CASES[name].but(rope_parameters=parameters))
        assert relative_error(logits_of(model, prompt_for(name)), reference_logits(name)) > FAR

    @pytest.mark.parametrize(
        "name",
        [
            *("llama-biased", "qwen2", "qwen3", "gpt2"),
            *("qwen3_5-biased", "granite-biased", "nemotron_h-biased", "lfm2-biased"),
            "gemma3-scaled",
        ],
    )
    def test_in_any_norm_or_bias(self, name):
        model = build_model(CASES[name])
        for tensor, parameter in model.named_parameters():
            if parameter.dim() > 1:
                continue
            kept = parameter.data
            module = model.get_submodule(tensor.rpartition(".")[0])
            adds = tensor.endswith("bias") or scales_by_one_plus_weight(module)
            parameter.data = torch.full_like(kept, 0 if adds else 1)
            logits = logits_of(model, prompt_for(name))
            parameter.data = kept
            assert relative_error(logits, reference_logits(name)) > FAR, tensor

    @pytest.mark.parametrize(
        ("name", "changes"),
        MISTAKES,
        ids=lambda value: next(iter(value)) if isinstance(value, dict) else value,
    )
    def test_in_one_setting(self, name, changes):
        logits = logits_of(build_model(CASES[name].but(**changes)), prompt_for(name))
        assert relative_error(logits, reference_logits(name)) > FAR

    @pytest.mark.parametrize("name", ["gemma3", "gemma3-scaled"])
    @pytest.mark.parametrize(("layers", "other"), [(FULL, SLIDING), (SLIDING, FULL)])
    def test_in_which_layers_scale_their_rope(self, name, layers, other):
        ropes = CASES[name].settings["rope_parameters"]
        wrong = ropes[other] | {"rope_theta": ropes[layers]["rope_theta"]}
        model = build_model(CASES[name].but(rope_parameters=ropes | {layers: wrong}))
        assert relative_error(logits_of(model, prompt_for(name)), reference_logits(name)) > FAR

    @pytest.mark.parametrize("size", ["", "-wide"])
    @pytest.mark.parametrize("family", ["qwen3_5", "granite", "nemotron_h"])
    def test_in_what_the_recurrent_state_keeps_of_the_first_token(self, family, size):
        """With attention silenced, nothing else reaches from the first of 300 rows to the last."""
        model, tokens = build_model(CASES[family + size]), prompt_for(family + size)
        for tensor, parameter in model.named_parameters():
            if "o_proj" in tensor:
                parameter.data.zero_()
        changed = logits_of(model, [tokens[0] + 1, *tokens[1:]])
        assert relative_error(changed[-1], logits_of(model, tokens)[-1]) > FAR

    @pytest.mark.parametrize("name", WIDE)
    def test_in_attention_to_distant_keys(self, name):
        tokens = prompt_for(name)
        logits = logits_of(build_model(CASES[name]), [0] * 16 + tokens[16:])
        assert relative_error(logits[256:], reference_logits(name)[256:]) > FAR
