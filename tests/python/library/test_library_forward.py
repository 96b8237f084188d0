"""`Model.forward` and sequences: against `transformers`, and equal whatever surrounds a row."""

import numpy as np
import pytest
import torch
from lockstep import InvalidArgumentError, LimitError, Model

from support.checkpoints import load_model, prompt_for
from support.paths import FIXTURES
from support.program import TOLERANCE, assert_same_bits, relative_error

TEXT = (FIXTURES / "quality/text.txt").read_text()
FAMILIES = ["llama", "gpt2", "qwen3_5", "granite", "lfm2", "gemma3", "qwen4_exp"]
T, F = True, False


def padded(rows, masks, pad=0):
    masks = np.array(masks, bool)
    ids = np.full(masks.shape, pad)
    ids[masks] = np.concatenate(rows)
    return ids, masks


@pytest.fixture(scope="module")
def small(tiny):
    return Model(tiny("gpt2"), threads=1)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_a_real_model_s_padded_batch_matches_transformers(hub_model, name):
    model, reference = Model(hub_model(name), kv="f32", threads=1), load_model(hub_model(name))
    tokens = model.tokenize(TEXT[:1000])
    ids, mask = padded([tokens[:60], tokens[60:100]], [[T] * 60, [F] * 20 + [T] * 40])
    labels = np.where(mask, ids, -100)
    labels[0, :10] = labels[1, 20] = -100  # `transformers` would score the last by a pad's logits
    found = model(torch.tensor(ids), torch.tensor(mask), labels=labels)
    with torch.inference_mode():
        given = {"input_ids": ids, "attention_mask": mask, "labels": labels}
        given["position_ids"] = found.position_ids.clip(0)
        expected = reference(**{key: torch.tensor(value) for key, value in given.items()})
    assert abs(found.loss.item() - expected.loss.item()) < 1e-4
    assert relative_error(found.logits[mask], expected.logits.numpy()[mask]) < TOLERANCE
    assert_same_bits(found.logits[1, 20:], model.forward(tokens[60:100]).logits[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_the_loss_is_the_same_for_any_batch_padding_chunk_and_cache(tiny, name):
    tokens = prompt_for(name, 150)
    rows = [tokens[:70], tokens[:50] + tokens[100:110], tokens[70:73]]
    cold = Model(tiny(name), threads=1, no_prefix_cache=True)
    alone = [cold.forward(row, labels=row) for row in rows]
    random = np.random.default_rng(0)
    losses = set()
    for chunk in (1, 13, 512):
        model = Model(tiny(name), threads=2, chunk=chunk)
        for order, keep in ([0, 1, 2], 0), ([2, 0, 1], 1), ([1, 2, 0], 5):
            masks = [random.permutation(90) < len(rows[i]) for i in order] + [[F] * 90]
            ids, mask = padded([rows[i] for i in order], masks, pad=-1)
            found = model.forward(ids, mask, ids, logits_to_keep=keep)
            assert found.logits.shape == (4, keep or 90, model.vocab_size)
            losses.add(found.loss.tobytes())
            for row, index in enumerate(order):
                assert_same_bits(found.logprobs[row, mask[row]], alone[index].logprobs[0])
    assert len(losses) == 1
    total = sum(output.logprobs.sum() for output in alone)
    assert found.loss == pytest.approx(-total / (sum(map(len, rows)) - 3), rel=1e-6)


def test_real_tokens_are_numbered_from_zero_and_pads_cost_nothing(tiny):
    model = Model(tiny("gpt2"), threads=1, no_prefix_cache=True)
    for mask, positions in [
        ([F, F, T, T], [-1, -1, 0, 1]),
        ([T, T, F], [0, 1, -1]),
        ([T, F, T], [0, -1, 1]),
        ([F, F], [-1, -1]),
    ]:
        output = model.forward([[5] * len(mask)], [mask])
        assert output.position_ids.tolist() == [positions]
        assert output.computed_tokens == sum(mask)
        assert not output.logits[0, np.logical_not(mask)].any()
        assert output.loss is None


def test_scores_are_the_log_softmax_of_the_logits_before_them(small):
    ids = prompt_for("gpt2", 20)
    labels = [*ids[:5], -100, *reversed(ids[6:])]
    output = small.forward(ids, labels=labels, top_logprobs=3)
    expected = torch.log_softmax(torch.tensor(output.logits[0]).double(), -1).numpy()
    for column, label in enumerate(labels):
        if column in (0, 5):
            assert (output.logprobs[0, column], output.ranks[0, column]) == (0, 0)
            assert (output.top_ids[0, column] == -1).all()
            continue
        row = expected[column - 1]
        order = np.argsort(-row, kind="stable").tolist()
        assert output.logprobs[0, column] == pytest.approx(row[label], abs=1e-5)
        assert output.ranks[0, column] == order.index(label) + 1
        assert output.top_ids[0, column].tolist() == order[:3]
        assert output.top_logprobs[0, column] == pytest.approx(row[order[:3]], abs=1e-5)


@pytest.mark.parametrize("name", ["gpt2", "qwen3_5", "gemma3", "qwen4_exp"])
def test_a_long_mask_s_columns_are_a_sequence_s_cells(tiny, name):
    model, cold = Model(tiny(name), threads=1), Model(tiny(name), threads=1, no_prefix_cache=True)
    ids, mask = prompt_for(name, 80), np.ones(96, int)
    mask[[1, 4, 50, 90]] = 0
    expected = cold.forward(ids, mask[:80]).logits[0]
    sequence = model.sequence()
    assert_same_bits(sequence.append(ids[:5], mask[:16]).logits[0], expected[:5])
    assert_same_bits(sequence.append(ids[5:6], mask[:16]).logits[0], expected[5:6])
    sequence.append(ids[6:70], mask, logits_to_keep=1)
    fork = sequence.fork()
    for each in (sequence, fork):
        output = each.append(ids[70:])  # with no mask, the earlier pads stay
        assert_same_bits(output.logits[0], expected[70:])
        assert (output.computed_tokens, output.position_ids[0, 0]) == (10, 67)
    sequence.rewind(48)
    assert (len(sequence), len(fork)) == (48, 80)
    mask[20] = 0  # a cell that was real
    output = sequence.append(ids[48:], mask)
    assert_same_bits(output.logits[0], cold.forward(ids, mask[:80]).logits[0, 48:])


def test_a_sequence_that_raises_is_unchanged(small):
    sequence = small.sequence()
    sequence.append([1, 2, 3])
    with pytest.raises(InvalidArgumentError, match="too short: it has 2 columns, for 3 earlier"):
        sequence.append([4, 5], [1, 1])
    with pytest.raises(LimitError, match="context"):
        sequence.append([4] * 400)
    with pytest.raises(InvalidArgumentError, match="one row"):
        sequence.append([[4], [5]])
    with pytest.raises(InvalidArgumentError, match="from 0 to 3"):
        sequence.rewind(-1)
    assert sequence.input_ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_ids": [[1, 2], [3]]}, "input_ids is ragged"),
        ({"input_ids": []}, "not empty"),
        ({"input_ids": [[[1]]]}, r"shape \(1, 1, 1\)"),
        ({"input_ids": [1.5, 2]}, "integers"),
        ({"input_ids": "text"}, "rows, columns"),
        ({"input_ids": [1, 67]}, r"input_ids\[0, 1\] is 67, which is out of range"),
        ({"input_ids": [1, 2**32 + 1]}, "out of range"),
        ({"input_ids": [-1, 2]}, "out of range"),
        ({"attention_mask": [1]}, "attention_mask is too short"),
        ({"attention_mask": [[1, 1], [1, 1]]}, "does not fit"),
        ({"attention_mask": [1, 2]}, "out of range"),
        ({"attention_mask": [0.0, -np.inf]}, "only 0 and 1"),
        ({"labels": [1, 2, 3]}, "labels does not fit"),
        ({"labels": [1, -1]}, r"labels\[0, 1\] is -1"),
        ({"labels": [1, -100]}, "no label can be scored"),
        ({"labels": [1, 2], "attention_mask": [0, 1]}, "no label can be scored"),
        ({"logits_to_keep": -1}, "logits_to_keep"),
        ({"top_logprobs": 101}, "top_logprobs"),
    ],
)
def test_bad_arrays_are_named(small, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        small.forward(**{"input_ids": [1, 2]} | arguments)


def test_only_ctx_chooses_longrope_s_long_factors(lockstep, tiny):
    folder, tokens = tiny("phi3-longrope"), prompt_for("phi3-longrope", 321)
    short, long = Model(folder, threads=1), Model(folder, threads=1, ctx=1024)
    with pytest.raises(LimitError, match="raise ctx"):
        short.forward(tokens)
    assert short.fingerprint != long.fingerprint
    assert_same_bits(long.forward(tokens).logits[0], lockstep.logits(folder, tokens, "--ctx", 321))
