"""`"receipt": true` on every route, checked by `lockstep verify`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.paths import CALLER, FIXTURES
from support.server import CHAT, COMPLETIONS, MESSAGES, RESPONSES, Server, user

WEATHER = {
    "name": "get_weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    },
}
TOOLS = [{"type": "function", "function": WEATHER}]
STORY = {"type": "object", "properties": {"story": {"type": "string", "minLength": 3000}}}
STORY |= {"required": ["story"]}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "story", "schema": STORY, "strict": True}}


def verdicts(lockstep, model, saved, *flags):
    result = lockstep.attempt("verify", model, "-", "--json", *flags, stdin=saved)
    assert result.stdout, result.stderr
    return [json.loads(line)["verdict"] for line in result.stdout.splitlines()]


@pytest.mark.parametrize("stream", [False, True])
def test_every_route_s_reply_passes_as_it_was_saved(serve, lockstep, stream):
    server = serve(CALLER)
    question = user("weather in Oslo")
    for path, body, count in [
        (CHAT, {"messages": question, "tools": TOOLS, "n": 2}, 2),
        (CHAT, {"messages": question, "tools": TOOLS, "tool_choice": "required"}, 1),
        (COMPLETIONS, {"prompt": ["hello", "weather"], "stop": "o", "n": 2}, 4),
        (RESPONSES, {"input": "hello"}, 1),
        (MESSAGES, {"messages": [*question, {"role": "assistant", "content": "I"}]}, 1),
        ("/api/chat", {"model": "caller", "messages": question}, 1),
        ("/api/generate", {"model": "caller", "prompt": "hello"}, 1),
    ]:
        body |= {"max_tokens": 60, "stream": stream, "cache_salt": "secret"}
        assert b"lockstep_receipt" not in server.attempt(path, **body).body
        reply = server.attempt(path, **body, receipt=True)
        assert b"secret" not in reply.body
        assert verdicts(lockstep, CALLER, reply.body) == ["passed"] * count, path


def test_a_middle_and_an_answer_from_a_store_pass(serve, lockstep, coder, tmp_path):
    body = {
        "input_prefix": "def f(" * 30,
        "input_suffix": "): pass",
        "n_predict": 8,
        "receipt": True,
    }
    flags = [coder, "--cache-dir", tmp_path]
    with Server(lockstep.path, *flags) as first:
        assert verdicts(lockstep, coder, first.attempt("/infill", **body).body) == ["passed"]
    reply = serve(*flags).attempt("/infill", **body)
    assert reply.json()["tokens_cached"] > 100
    assert verdicts(lockstep, coder, reply.body) == ["passed"]


def test_a_receipt_brings_the_context_that_chose_longrope_s_factors(serve, lockstep):
    model = FIXTURES / "gguf" / "phi3-longrope.gguf"
    long = lockstep.json("info", model)["longrope"]["long_tokens"]
    body = {"prompt": [1, 2, 3], "max_tokens": 5, "seed": 1, "receipt": True}
    replies = [serve(model, *flags).post(COMPLETIONS, **body) for flags in ([], ["--ctx", long])]
    assert replies[0]["system_fingerprint"] != replies[1]["system_fingerprint"]
    assert verdicts(lockstep, model, json.dumps(replies).encode()) == ["passed"] * 2


def test_a_receipt_needs_no_copy_of_the_server_s_template(serve, lockstep):
    server = serve(CALLER, "--chat-template", CALLER / "templates/python_list.jinja")
    body = {"messages": user("weather in Oslo"), "tools": TOOLS, "parallel_tool_calls": False}
    assert verdicts(lockstep, CALLER, server.attempt(CHAT, **body, receipt=True).body) == ["passed"]


def test_a_pass_does_not_vouch_for_the_reply_around_a_receipt(serve, lockstep):
    reply = serve(CALLER).post(CHAT, messages=user("hello"), n=2, receipt=True)
    output = lockstep.output("verify", CALLER, "-", "--quiet", stdin=json.dumps(reply).encode())
    assert output.count("the reply around the receipt was not checked") == 2
    del reply["choices"][1]["receipt"]
    result = lockstep.attempt("verify", CALLER, "-", stdin=json.dumps(reply).encode())
    assert result.returncode != 0 and b"only some" in result.stderr


def test_a_reply_without_a_receipt_says_how_to_get_one(serve, lockstep):
    reply = serve(CALLER).attempt(CHAT, messages=user("hello"))
    assert b'"receipt": true' in lockstep.attempt("verify", CALLER, "-", stdin=reply.body).stderr


@pytest.mark.parametrize("name", ["caller", "smollm2"])
def test_500_tokens_from_a_busy_server_pass_on_other_kernels(serve, lockstep, smollm2, name):
    model, other_isa = (CALLER, "scalar") if name == "caller" else (smollm2, "avx2")
    server = serve(model, "--quant", "q8_0", "--draft", "ngram", "--draft-depth", 3, "--threads", 2)
    tell = {"type": "function", "function": {"name": "tell", "parameters": STORY, "strict": True}}
    body = {"messages": user("Tell me a long story about the weather in Oslo."), "tools": [tell]}
    body |= {"response_format": SCHEMA, "temperature": 0.7, "seed": 3, "max_tokens": 500}
    server.post(CHAT, **body | {"max_tokens": 5})
    with ThreadPoolExecutor(3) as pool:
        others = [
            pool.submit(
                server.post, COMPLETIONS, prompt=f"Story {index}", max_tokens=200, ignore_eos=True
            )
            for index in range(3)
        ]
        reply = server.post(CHAT, **body, receipt=True)
    assert all(other.result()["usage"]["completion_tokens"] == 200 for other in others)
    receipt = reply["choices"][0]["receipt"]
    assert len(receipt["tokens"]) == 500 and {"schema", "tools"} <= receipt["grammar"].keys()
    assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert reply["timings"]["accepted_tokens"] > 0

    if lockstep.attempt(
        "logits", CALLER, "--tokens", 1, "--out", "/dev/null", "--isa", other_isa
    ).returncode:
        other_isa = "scalar"
    free = {key: value for key, value in receipt.items() if key != "grammar"}
    reseeded = receipt | {"sampling": receipt["sampling"] | {"seed": "4"}}
    saved = json.dumps([receipt, free, reseeded]).encode()
    assert verdicts(lockstep, model, saved, "--isa", other_isa) == ["passed", *["other_token"] * 2]
