"""Completion in the middle, through each of the three routes that have it."""

import pytest

from support.model_stores import TOKENS, write_coder
from support.server import CHAT, COMPLETIONS, Server, user

START = TOKENS.index("<s>")
PREFIX, SUFFIX, MIDDLE, REPOSITORY, FILE = range(len(TOKENS) - 5, len(TOKENS))
PROMPT = [START, PREFIX, *b"def f(", SUFFIX, *b"): pass", MIDDLE]
PARTS = {"input_prefix": "def f(", "input_suffix": "): pass"}
LETTERS = {"seed": 1, "logit_bias": dict.fromkeys(range(ord("a"), ord("z")), 100)}


@pytest.fixture(scope="module")
def server(build, coder):
    with Server(build / "lockstep", coder, "--max-tokens", 12) as running:
        yield running


def continuation(server, tokens):
    return server.post(COMPLETIONS, prompt=tokens, **LETTERS)["choices"][0]["text"]


def test_every_route_continues_the_same_prompt(server):
    expected = continuation(server, PROMPT)
    assert len(expected) == 12
    whole = server.post("/infill", **PARTS, **LETTERS, samplers=["top_k", "infill"])
    assert (whole["content"], whole["stop_type"]) == (expected, "limit")
    assert whole["tokens_evaluated"] == len(PROMPT)
    events = server.stream("/infill", **PARTS, **LETTERS)
    assert "".join(event["content"] for event in events) == expected
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]

    texts = {"prompt": "def f(", "suffix": "): pass"}
    assert server.post(COMPLETIONS, **texts, **LETTERS)["choices"][0]["text"] == expected
    assert (
        server.post("/api/generate", **texts, stream=False, options=LETTERS)["response"] == expected
    )
    shown = server.ollama().show("any")
    assert "insert" in shown.capabilities
    assert ".Suffix" in shown.template


def test_other_files_come_first_under_their_names(server):
    others = [REPOSITORY, *b"project\n", FILE, *b"a.py\nx = 1", FILE, *b"file\n"]
    files = [{"filename": "a.py", "text": "x = 1"}]
    reply = server.post("/infill", **PARTS, **LETTERS, input_extra=files)
    assert reply["content"] == continuation(server, [START, *others, *PROMPT[1:]])


def test_a_fill_token_ends_the_middle_and_its_spelling_stays_text(server):
    for token in (PREFIX, FILE):
        reply = server.post("/infill", **PARTS, logit_bias={token: 100})
        assert (reply["content"], reply["stop_type"]) == ("", "eos")
    text = "<|fim_middle|><|im_end|>"
    assert server.post("/infill", input_prefix=text)["tokens_evaluated"] == len(text) + 4


def test_a_files_own_ids_are_used_whatever_their_spelling(serve, tmp_path):
    ids = {"pre": PREFIX, "suf": SUFFIX, "mid": MIDDLE}
    keys = {f"tokenizer.ggml.fim_{role}_token_id": token for role, token in ids.items()}
    server = serve(write_coder(tmp_path / "a.gguf", 0, [f"[{n}]" for n in range(5)], keys))
    reply = server.post("/infill", **PARTS, **LETTERS, n_predict=16)
    assert reply["content"] == continuation(server, PROMPT)


def test_what_cannot_be_filled_is_refused(server, serve, talker):
    server.attempt("/infill", input_prefix="a" * 2000).assert_refused(400, "too long")
    plain = serve(talker)
    plain.attempt("/infill", **PARTS).assert_refused(400, "no tokens for completion in the middle")
    plain.attempt(CHAT, messages=user("a"), suffix="b").assert_refused(400, "suffix")
