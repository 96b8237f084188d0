"""Long requests: keep-alives, clients that leave or do not read, and shutting down."""

import http.client
import signal
import socket

import pytest

from support.server import (
    CHAT,
    COMPLETIONS,
    MESSAGES,
    RESPONSES,
    STOP_SIGNAL,
    raw_post,
    reply_on,
    user,
    wait_until,
)

ENDLESS = {"prompt": "a", "max_tokens": 10**6, "ignore_eos": True}
LONG_CONTEXT = ["--ctx", 10**6]


def running(server, count):
    wait_until(lambda: server.metrics()["sequences_running"] == count)


def read_until(connection, wanted):
    data = b""
    while wanted not in data:
        more = connection.recv(65536)
        assert more, data
        data += more
    return data


@pytest.mark.parametrize(
    ("path", "sign"),
    [
        (CHAT, b": keep-alive\n\n"),
        (RESPONSES, b"event: response.in_progress\n"),
        (MESSAGES, b"event: ping\n"),
    ],
)
def test_a_stream_starts_at_once_and_is_kept_alive_during_its_prompt(serve, talker, path, sign):
    server = serve(talker, *LONG_CONTEXT, "--keep-alive", 0.02)
    text = "a" * 900_000
    with server.begin(path, messages=user(text), input=text, max_tokens=5, stream=True) as client:
        assert read_until(client, sign).startswith(b"HTTP/1.1 200 OK")
        read_until(client, sign)
        read_until(client, sign)
        assert server.metrics()["computed_tokens_total"] < len(text)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_request(serve, talker, stream):
    server = serve(talker, *LONG_CONTEXT, "--parallel", 2)
    with server.begin(COMPLETIONS, n=3, stream=stream, **ENDLESS):
        running(server, 2)
    metrics = wait_until(lambda: (now := server.metrics())["cancellations_total"] == 3 and now)
    assert metrics["leaked_pages"] == metrics["sequences_running"] == 0
    assert server.metrics()["steps_total"] == metrics["steps_total"]
    assert {"route": COMPLETIONS, "status": "499"} in [sample.labels for sample in server.samples()]


@pytest.mark.heavy
@pytest.mark.parametrize("stream", [False, True])
def test_a_request_that_timed_out_resumes_from_what_was_computed(serve, hybrid_talker, stream):
    body = {"prompt": "abcdefg" * 2500, "max_tokens": 4, "seed": 1, "logprobs": 2}
    server = serve(hybrid_talker, *LONG_CONTEXT, "--chunk", 50)
    with server.begin(COMPLETIONS, stream=stream, **body):
        wait_until(lambda: server.metrics()["computed_tokens_total"] > 0)
    computed = server.wait_until_idle()["computed_tokens_total"]
    assert computed < len(body["prompt"])

    again = server.post(COMPLETIONS, **body)
    assert again["usage"]["prompt_tokens_details"]["cached_tokens"] == computed
    cold = server.post(COMPLETIONS, cache_salt="another", **body)
    assert cold["usage"]["prompt_tokens_details"]["cached_tokens"] == 0
    assert again["choices"] == cold["choices"]


def begin_unread(server, **body):
    """A stream whose bytes far exceed the sockets' buffers, and which nobody reads."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", server.port))
    body |= {"messages": user("a"), "ignore_eos": True, "top_logprobs": 100, "stream": True}
    client.sendall(raw_post(CHAT, body))
    return client


def test_a_slow_reader_holds_up_nobody_and_loses_nothing(serve, talker):
    server = serve(talker, "--parallel", 1, "--max-queue", 0)
    with begin_unread(server, max_tokens=1500) as client:
        wait_until(lambda: server.metrics()["output_tokens_total"] == 1500)
        assert server.post(COMPLETIONS, prompt="a", max_tokens=1)["usage"]["total_tokens"] == 2
        assert "200" not in [
            s.labels["status"] for s in server.samples() if CHAT in s.labels.values()
        ]
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        choices = [event["choices"][0] for event in reply_on(client).events()]
    assert (
        sum(len(choice["logprobs"]["content"]) for choice in choices if choice["logprobs"]) == 1500
    )


@pytest.mark.heavy
def test_a_reader_that_has_stopped_is_dropped(serve, talker):
    server = serve(talker, *LONG_CONTEXT, "--idle-timeout", 0.3)
    with begin_unread(server, max_tokens=10**6):
        wait_until(lambda: "499" in [sample.labels.get("status") for sample in server.samples()])
        assert server.wait_until_idle()["leaked_pages"] == 0


def test_a_failure_in_mid_stream_is_an_event(serve, talker):
    server = serve(talker)
    quote = server.post("/tokenize", content='"')["tokens"][0]
    server = serve(talker, "--logit-bias", f"{quote}=-inf")
    form = {"type": "json_schema", "schema": {"type": "string"}}
    body = {"messages": user("a"), "input": "a", "max_tokens": 500, "response_format": form}
    body |= {"text": {"format": form}, "output_config": {"format": form}}
    server.attempt(CHAT, **body).assert_refused(400, "no token can continue")
    assert "no token" in server.stream(CHAT, **body)[-1]["error"]["message"]
    assert server.stream(MESSAGES, **body)[-1]["type"] == "error"
    assert server.stream(RESPONSES, **body)[-1]["type"] == "response.failed"


def is_refusing(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


def test_sigterm_finishes_what_is_running_or_queued_and_takes_nothing_new(serve, talker):
    server = serve(talker, *LONG_CONTEXT, "--parallel", 1)
    idle = server.connect()
    blocker = server.begin(COMPLETIONS, **ENDLESS)
    running(server, 1)
    body = ENDLESS | {"max_tokens": 50}
    whole, streamed = (server.begin(COMPLETIONS, stream=on, **body) for on in (False, True))
    wait_until(lambda: server.metrics()["sequences_waiting"] == 2)

    server.process.send_signal(STOP_SIGNAL)
    wait_until(lambda: is_refusing(server))
    assert idle.recv(1) == b""
    assert server.process.poll() is None
    blocker.close()
    assert reply_on(whole).json()["usage"]["completion_tokens"] == 50
    assert reply_on(streamed).body.endswith(b"data: [DONE]\n\n")
    assert server.process.wait(60) == 0
    for connection in (idle, whole, streamed):
        connection.close()


def test_a_second_signal_does_not_wait(serve, talker):
    server = serve(talker, *LONG_CONTEXT)
    with server.begin(COMPLETIONS, **ENDLESS) as client:
        running(server, 1)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: "second signal" in server.log())
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            reply_on(client)
