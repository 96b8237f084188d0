"""Servers that misbehave, replayed conversations, the timed comparison, and the report's page."""

import json
import os
import socket
import time

import pytest
from playwright.sync_api import sync_playwright

from support.audits import FAILED_AUDIT, Audit, only
from support.other_servers import OtherServer, content_logprobs
from support.program import CORRUPT, INVALID_ARGUMENT, LIMIT, UNSUPPORTED, assert_refused

ACCESS_DENIED, NETWORK = 7, 8
MARKUP = "</td></title><script>document.title='run'</script><img src=x>\x1b[2J'\"&"


def saying(text="a", logprob=-0.1, **message):
    choice = {"text": "", "message": {"content": text, **message}, "finish_reason": "stop"}
    choice["logprobs"] = content_logprobs([(text[:80], {text[:80]: logprob, "other": -9.0})])
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 9}}


def test_an_unreachable_server_is_an_error(lockstep):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert_refused(lockstep.attempt("audit", "--url", url), NETWORK, "cannot reach", url)


@pytest.mark.parametrize(
    ("reply", "code", "phrase"),
    [
        ((401, {"error": "no"}), ACCESS_DENIED, "refused the API key"),
        ((200, {"choices": [{"text": "a", "logprobs": None}]}), UNSUPPORTED, "no top logprobs"),
        (saying(logprob=1e300), CORRUPT, "no logprobs"),
        ((200, {"choices": []}), CORRUPT, "no choice"),
        ((200, {"error": "a/secret is spent"}), NETWORK, "*** is spent"),
        ((503, rb'{"error": "a\/secret waits"}'), NETWORK, "503: *** waits"),
        ((200, b"<html>"), CORRUPT, "OpenAI's shape"),
        (
            (404, {"error": {"message": "no model for a/secret\n"}}),
            NETWORK,
            "404: no model for ***",
        ),
    ],
)
def test_a_server_that_cannot_be_audited_never_passes(lockstep, reply, code, phrase):
    with OtherServer(lambda *_: reply) as server:
        done = lockstep.attempt("audit", "--url", server.url, "--api-key", "a/secret")
    assert_refused(done, code, phrase)


@pytest.mark.parametrize(
    "url", ["localhost:{port}", "file://{file}", "http://me:pw@localhost:{port}"]
)
def test_a_url_must_be_plain_http(lockstep, tmp_path, url):
    (tmp_path / "reply").write_text("{}")
    with OtherServer(lambda *_: saying()) as server:
        url = url.format(port=server.server_port, file=tmp_path / "reply")
        assert_refused(lockstep.attempt("audit", "--url", url), INVALID_ARGUMENT, "URL")
    assert server.seen == []


def test_requests_go_to_no_redirect_and_no_proxy(lockstep):
    with (
        OtherServer(lambda *_: saying()) as elsewhere,
        OtherServer(lambda *_: (307, b"", [("Location", elsewhere.url)])) as server,
    ):
        proxies = {"http_proxy": elsewhere.url, "no_proxy": "", "NO_PROXY": ""}
        done = lockstep.attempt("audit", "--url", server.url, env=os.environ | proxies)
    assert_refused(done, NETWORK, "redirects")
    assert elsewhere.seen == []


def test_a_strict_server_is_asked_without_the_extensions(lockstep):
    def strict(path, body):
        return (400, {"error": "unknown field"}) if "cache_salt" in body else saying()

    with OtherServer(strict) as server:
        audit = Audit(lockstep, "--url", server.url + "/v1/chat/completions", *only("repeat"))
    assert audit.called("exact") == {"repeat"}


@pytest.mark.parametrize("trouble", ["error", "silence", "no logprobs"])
def test_a_request_that_fails_midway_fails_its_condition(lockstep, trouble):
    def answer(path, body):
        if len(body.get("prompt", "")) < 500:
            return saying()
        time.sleep(trouble == "silence" and 3)
        return (500, b"boom") if trouble == "error" else (200, {"choices": [{"text": "a"}]})

    with OtherServer(answer) as server:
        audit = Audit(lockstep, "--url", server.url, "--timeout", 2, *only("repeat", "seeds"))
    assert (audit.passed, audit.called("failed")) == (False, {"repeat"})
    assert audit["repeat"]["requests"][0]["role"] == "cold"


def test_a_server_s_text_stays_text(lockstep, tmp_path):
    texts = iter(f"{index}{MARKUP}" for index in range(1000))
    with OtherServer(lambda *_: saying(next(texts)), model_name=MARKUP) as server:
        flags = ["--url", server.url, *only("repeat"), "--html", tmp_path / "report.html"]
        done = lockstep.attempt("audit", *flags)
    assert done.returncode == FAILED_AUDIT
    assert b"\x1b" not in done.stdout + done.stderr
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("script, img").count() == 0
        assert "</td></title><script>" in page.locator("section p").inner_text()
        assert "top-two gap" in page.locator("section p").inner_text()
        assert page.locator("h1.wrong").inner_text().endswith("in repeat.")
        assert page.locator("svg circle.wrong").count() == 1
        assert page.locator("details pre").count() == 2
    assert len(fetched) == 1


PARAMETERS = {
    "type": "object",
    "properties": {
        "path": {"type": "string"},
        "lines": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["path"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": PARAMETERS}}]
ROLES = ["system", "user", "assistant", "tool", "tool", "assistant", "user"]
MESSAGES = [{"role": role, "content": f"{role} é"} for role in ROLES]


def calling(name, arguments):
    return saying("", tool_calls=[{"function": {"name": name, "arguments": arguments}}])


def replayed(lockstep, path, text, second_warm_reply):
    def answer(route, body):
        is_chosen = len(body.get("messages", [])) == 5 and body["cache_prompt"]
        return second_warm_reply if is_chosen else saying("fine")

    path.write_bytes(text.encode())
    with OtherServer(answer) as server:
        audit = Audit(lockstep, "--url", server.url, "--replay", path, *only("replay"))
    return audit, [body["messages"] for _, _, body in server.seen[1:] if "messages" in body]


@pytest.mark.parametrize(
    ("reply", "condition", "phrase"),
    [
        (saying("Well. " + "Let me check again. " * 9), "loops", "comes 9 times"),
        (saying("", reasoning_content="!" * 200), "loops", "'!' comes 200 times"),
        (calling("write", "{}"), "invalid-calls", "no tool 'write'"),
        (calling("read", '{"path": '), "invalid-calls", "no JSON object"),
        (calling("read", "{}"), "invalid-calls", "lacks 'path'"),
        (calling("read", '{"path": "a", "lines": [1.5]}'), "invalid-calls", "read.lines.0"),
        (calling("read", '{"path": "a", "mode": 1}'), "invalid-calls", "read.mode"),
        (saying('<tool_call>{"name"'), "invalid-calls", "left in the text"),
    ],
)
def test_a_replay_notices(lockstep, tmp_path, reply, condition, phrase):
    text = json.dumps({"messages": MESSAGES, "tools": TOOLS})
    audit, _ = replayed(lockstep, tmp_path / "talk.json", text, reply)
    assert audit.called("wrong") - {"replay"} == {condition}, audit
    assert "turn 2, only when warm" in audit[condition]["note"]
    assert phrase in audit[condition]["note"]
    assert [each["role"] for each in audit[condition]["requests"]][-2:] == [
        "turn 2, warm",
        "turn 2, cold",
    ]


def test_a_valid_call_and_a_list_are_sound(lockstep, tmp_path):
    status, reply = calling("read", '{"path": "a", "lines": [1, 2.0]}')
    reply["choices"][0]["message"]["content"] = "".join(f"{i}. Read the file.\n" for i in range(30))
    text = json.dumps({"messages": MESSAGES, "tools": TOOLS})
    audit, _ = replayed(lockstep, tmp_path / "talk.json", text, (status, reply))
    assert audit.called("sound") == {"loops", "invalid-calls"}
    assert not audit.passed  # the warm turn is not the cold one


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff"
        + json.dumps({"messages": MESSAGES, "stream": True}, indent=1).replace("\n", "\r\n"),
        json.dumps(MESSAGES),
        "\n\n".join(map(json.dumps, MESSAGES)),
        "\r\n".join(json.dumps({"messages": MESSAGES[:count]}) for count in (2, 5, 7)),
    ],
    ids=["request", "list", "lines of messages", "lines of requests"],
)
def test_each_form_of_a_conversation_gives_the_same_turns(lockstep, tmp_path, text):
    _, sent = replayed(lockstep, tmp_path / "talk", text, saying("fine"))
    assert sent == [MESSAGES[:2], MESSAGES[:5], MESSAGES] * 2


@pytest.mark.parametrize(
    ("text", "code", "phrase"),
    [
        ("", CORRUPT, "talk"),
        ('{"role": "user"}\n{"role": ', CORRUPT, "line 2"),
        ('[{"content": "Hi"}]', INVALID_ARGUMENT, "message 1 has no role"),
        (json.dumps(MESSAGES[1:3] * 101), LIMIT, "100 turns"),
    ],
    ids=["empty", "cut", "no role", "long"],
)
def test_a_bad_conversation_is_refused_before_any_request(lockstep, tmp_path, text, code, phrase):
    (tmp_path / "talk").write_text(text)
    with OtherServer(lambda *_: saying()) as server:
        done = lockstep.attempt("audit", "--url", server.url, "--replay", tmp_path / "talk")
    assert_refused(done, code, phrase)
    assert server.seen == []


def raced(lockstep, first, second, *flags):
    """Each server streams its list of tokens. Also gives the streams' order and prompts."""
    order = []

    def streaming(name, tokens):
        def events():
            for token in tokens:
                yield {"choices": [{"text": token}]}
                time.sleep(0.02)
            usage = {"prompt_tokens": 50, "completion_tokens": len(tokens)}
            yield {"choices": [], "usage": usage, "timings": {"draft_n": 4, "draft_n_accepted": 3}}

        def answer(path, body):
            if not body.get("stream"):
                return 200, {"choices": [{"text": "".join(tokens)}]}
            order.append((name, body["prompt"]))
            return 200, events()

        return OtherServer(answer)

    with streaming("A", first) as a, streaming("B", second) as b:
        words = ["--url", a.url, "--against", b.url, "--generate", 4, "--repeat", 2, *flags]
        return Audit(lockstep, *words, command="bench"), order


def test_bench_mirrors_its_order_and_gives_each_prompt_once_to_each(lockstep):
    race, order = raced(lockstep, "abcd", "abcd")
    assert "".join(name for name, _ in order) == "AB" + "ABBA" * 2
    prompts = [prompt for _, prompt in order]
    assert prompts[::2] == prompts[1::2]
    assert len(set(prompts)) == 5
    assert race.report["drafts"] == "A: 12 of 16 accepted (75%); B: 12 of 16 accepted (75%)"
    assert not [warning for warning in race.report["warnings"] if "comparable" in warning]


def test_bench_warns_when_the_outputs_differ(lockstep):
    race, _ = raced(lockstep, "abcd", "abx", "--require", "rounding")
    assert not race.passed
    assert "4 of 4 prompts, so the speeds are not comparable" in race.report["warnings"][-1]
    assert race.report["speeds"][-1]["verdict"] == "not comparable"
