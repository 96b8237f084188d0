"""Drafts that need no flag: a downloaded sibling, a prediction, and earlier answers."""

import json
import math
import os
import shutil
import struct

import pytest

from support.server import CHAT, user

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = 120  # which makes the target more than six times as large as SMALL at Q8_0


@pytest.fixture(scope="module")
def large(smollm2, tmp_path_factory):
    """SmolLM2 with more layers, whose weights are zeros that take no room on the disk."""
    folder = tmp_path_factory.mktemp("large")
    for path in smollm2.glob("*.json"):
        shutil.copy(path, folder)
    config = json.loads((smollm2 / "config.json").read_text()) | {"num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(config))
    with (smollm2 / "model.safetensors").open("rb") as file:
        given = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
    shapes = {
        name.replace("layers.0.", f"layers.{layer}."): entry["shape"]
        for name, entry in given.items()
        for layer in range(LAYERS)
        if name != "__metadata__" and ("layers.0." in name or "layers." not in name)
    }
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(file.tell() + end)
    return folder


def cache_with(folder, **models):
    """The environment for a hub cache that holds these folders, by the repositories' names."""
    for name, source in models.items():
        repository = folder / f"models--someone--{name}"
        (repository / "refs").mkdir(parents=True)
        (repository / "refs" / "main").write_text("1" * 40)
        snapshot = repository / "snapshots" / ("1" * 40)
        snapshot.mkdir(parents=True)
        for path in source.iterdir():
            (snapshot / path.name).symlink_to(path)
    return os.environ | {"HF_HUB_CACHE": str(folder), "HF_HUB_OFFLINE": "1"}


def test_info_and_pull_suggest_a_drafter_until_one_is_downloaded(
    lockstep, large, smollm2, tmp_path
):
    def advice(environment):
        result = lockstep.attempt("info", large, "--json", env=environment)
        pulled = lockstep.attempt("pull", large, env=environment)
        return json.loads(result.stdout)["drafter"], SMALL in pulled.stderr.decode()

    assert advice(cache_with(tmp_path)) == ({"model": SMALL, "is_downloaded": False}, True)
    found = {"model": "someone/small", "is_downloaded": True}
    assert advice(cache_with(tmp_path, small=smollm2)) == (found, False)
    assert "drafter" not in lockstep.json("info", smollm2)
    assert "drafter" not in lockstep.json("info", large, "--device", "cuda", "--gpu-ram", "8G")


def test_a_process_without_a_home_runs_without_a_drafter(lockstep, large):
    result = lockstep.attempt("run", large, "--raw", "a", "--max-tokens", 1, env={})
    assert (result.returncode, b"drafts for" in result.stderr) == (0, False)


def test_auto_takes_a_downloaded_sibling_and_says_so(lockstep, large, smollm2, talker, tmp_path):
    damaged = tmp_path / "damaged"
    damaged.mkdir()
    (damaged / "model.safetensors").write_text("not a model")
    environment = cache_with(tmp_path / "hub", a=damaged, other=talker, small=smollm2)

    def run(*flags):
        words = ["run", large, "Hi", "--max-tokens", 3, "--temperature", 0, "--json", *flags]
        result = lockstep.attempt(*words, env=environment)
        return json.loads(result.stdout)["tokens"], result.stderr.decode()

    tokens, notice = run()
    assert "someone/small drafts for this model" in notice
    assert "damaged" not in notice
    for flags in (["--draft", "ngram"], ["--weight-ram", "900M"]):
        same, other_notice = run(*flags)
        assert same == tokens
        assert "drafts for" not in other_notice


def accepted(reply):
    return reply["usage"]["completion_tokens_details"]["accepted_prediction_tokens"]


def test_a_prediction_is_drafted_from_and_a_useless_one_is_passed_over(serve, smollm2):
    server = serve(smollm2, "--quant", "q8_0", "--draft-depth", 4, "--ctx", 256)
    client = server.openai()
    body = {"model": "any", "messages": user("Why is the sky blue?"), "max_tokens": 41}

    def ask(**fields):
        return client.chat.completions.create(temperature=0, **body, **fields).model_dump()

    plain = ask()
    text = plain["choices"][0]["message"]["content"]
    parts = [{"type": "text", "text": text[:30]}, {"type": "text", "text": text[30:]}]
    for content, least in ((text, 30), (parts, 30), ("word " * 300, 0), (5, 0)):
        reply = ask(prediction={"type": "content", "content": content})
        assert reply["choices"] == plain["choices"]
        assert accepted(reply) >= least
    assert accepted(plain) < 15
    assert "longer than the context" in server.log()


@pytest.mark.parametrize(
    ("flags", "salt", "is_shared"),
    [([], None, False), ([], "ours", True), (["--share-drafts"], None, True)],
)
def test_a_server_copies_earlier_answers_only_if_asked(serve, talker, flags, salt, is_shared):
    server = serve(talker, "--draft-depth", 4, *flags)
    body = {"messages": user("a"), "seed": 2, "temperature": 2, "max_tokens": 41}
    first, second = (server.post(CHAT, cache_salt=salt, ignore_eos=True, **body) for _ in range(2))
    assert second["choices"] == first["choices"]
    assert accepted(first) < 10
    assert accepted(second) == (32 if is_shared else accepted(first))
