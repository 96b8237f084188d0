"""The real SmolVLM-256M-Instruct, against `transformers`."""

import pytest
import torch
import transformers

from support.image_files import photo
from support.program import TOLERANCE, assert_same_bits, relative_error
from support.towers import idefics3
from support.vision import image_flags, processed


def test_the_tiles_are_those_of_transformers(build, smolvlm, tmp_path):
    images = transformers.Idefics3ImageProcessorPil.from_pretrained(smolvlm)
    for picture in [photo(1280, 960), photo(301, 777)]:
        tiles, _ = processed(build, smolvlm, picture, tmp_path)
        for tile, expected in zip(tiles, idefics3.tiles(images, picture), strict=True):
            assert_same_bits(tile, expected.copy())


@pytest.mark.heavy
def test_logits_are_close_to_those_of_transformers(lockstep, smolvlm, tmp_path):
    """The cap leaves two tiles and the whole, since each takes `transformers` seconds."""
    picture = photo(700, 300)
    size = {"longest_edge": 1024}
    images = transformers.Idefics3ImageProcessorPil.from_pretrained(smolvlm, size=size)
    tokenizer = transformers.AutoTokenizer.from_pretrained(smolvlm)
    text = "<|im_start|>User:<image>What is this?<end_of_utterance>\nAssistant:"
    inputs = idefics3.inputs(images, tokenizer, text, [picture], rows=64)
    model = transformers.AutoModelForImageTextToText.from_pretrained(smolvlm, dtype=torch.float32)
    with torch.inference_mode():
        reference = model(**inputs).logits[0].numpy()
    flags = ["--kv", "f32", "--image-tokens", 192, *image_flags(tmp_path, [picture])]
    logits = lockstep.logits(smolvlm, inputs["input_ids"][0].tolist(), *flags)
    assert relative_error(logits, reference) < TOLERANCE

    answer = tokenizer.encode(" In this image we can see a building, some trees and the sky.")

    def answer_logprobs(*rounding):
        tokens = inputs["input_ids"][0].tolist() + answer
        rows = lockstep.logits(smolvlm, tokens, *flags, *rounding)[-len(answer) :]
        return torch.tensor(rows).log_softmax(-1)

    exact = answer_logprobs()
    int8, q8_0 = (
        (exact.exp() * (exact - answer_logprobs(*rounding))).sum(-1).mean()
        for rounding in (["--kv", "int8"], ["--quant", "q8_0"])
    )
    assert 0 < int8 < q8_0, "attention in integers, the tower's too, costs less than 8-bit weights"
