"""Starts `lockstep serve` on a free loopback port, and talks to it with no client library."""

import http.client
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from support.program import UNDER_WINE

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
RESPONSES = "/v1/responses"
MESSAGES = "/v1/messages"
PATIENCE_SECONDS = 120
# Wine passes SIGINT on as Ctrl-C, and has nothing to pass SIGTERM on as.
STOP_SIGNAL = signal.SIGINT if UNDER_WINE else signal.SIGTERM


def user(text):
    return [{"role": "user", "content": text}]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body.decode())

    def events(self):
        lines = self.body.decode().split("\n")
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    def assert_refused(self, status, *phrases):
        assert self.status == status, self.body
        for phrase in phrases:
            assert str(phrase) in self.json()["error"]["message"]


def read_reply(response):
    return Reply(response.status, response.headers, response.read())


def reply_on(connection):
    """The next reply on a bare socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return read_reply(response)


def raw_post(path, body, *headers):
    data = json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(data)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + data


def log_fields(line):
    """A request's line of the log, in either format."""
    if line.startswith("{"):
        return json.loads(line)
    time, *pairs = shlex.split(line)
    fields = dict(pair.split("=", 1) for pair in pairs)
    numbers = {key: int(value) for key, value in fields.items() if key != "id" and value.isdigit()}
    return {"time": time} | fields | numbers


class Server:
    def __init__(self, program, model, *flags, environment=None, port=None):
        """Waits until the model has loaded, unless it is given a port. `model` may be None."""
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        models = [] if model is None else [model]
        command = [program, "serve", *models, "--port", port or 0, "--threads", 1, *flags]
        inherited = {key: value for key, value in os.environ.items() if key != "LOCKSTEP_API_KEY"}
        self.process = subprocess.Popen(
            list(map(str, command)), stderr=self._log, env=inherited | (environment or {})
        )
        self.port = port
        if port is None:
            self.wait_until_loaded()

    def wait_until_loaded(self):
        found = wait_until(self._announcement)
        self.url, self.port = found[1], int(found[2])

    def _announcement(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"listening on (http://\S+:(\d+))[\n\"]", self.log())

    def log(self):
        return Path(self._log.name).read_text()

    def requests(self):
        """The fields of each request's line in the log."""
        lines = [line for line in self.log().split("\n")[:-1] if not line.startswith("lockstep: ")]
        return [fields for fields in map(log_fields, lines) if "id" in fields]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.send_signal(STOP_SIGNAL)
        try:
            assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
        finally:
            self.process.kill()
            self._log.close()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_SECONDS)

    def send(self, method, path, body=None, headers=None):
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE_SECONDS)
        try:
            connection.request(method, path, body, headers or {})
            return read_reply(connection.getresponse())
        finally:
            connection.close()

    def attempt(self, path, **body):
        return self.send("POST", path, body)

    def post(self, path, **body):
        reply = self.attempt(path, **body)
        assert reply.status == 200, reply.body
        return reply.json()

    def stream(self, path, **body):
        reply = self.attempt(path, stream=True, **body)
        assert reply.status == 200, reply.body
        assert reply.headers["Content-Type"] == "text/event-stream"
        return reply.events()

    def begin(self, path, **body):
        """A socket on which the request has been sent, and nothing has been read."""
        connection = self.connect()
        connection.sendall(raw_post(path, body))
        return connection

    def samples(self):
        families = text_string_to_metric_families(self.send("GET", "/metrics").body.decode())
        return [sample for family in families for sample in family.samples]

    def metrics(self):
        """Those without labels, by their names after "lockstep_"."""
        return {s.name.removeprefix("lockstep_"): s.value for s in self.samples() if not s.labels}

    def wait_until_idle(self):
        def metrics_if_idle():
            metrics = self.metrics()
            return metrics["sequences_running"] + metrics["sequences_waiting"] == 0 and metrics

        return wait_until(metrics_if_idle)

    def resident_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024

    def openai(self, key="none"):
        import openai

        return openai.OpenAI(base_url=self.url + "/v1", api_key=key, max_retries=0)

    def ollama(self):
        import ollama

        return ollama.Client(self.url, trust_env=False)

    def loaded(self):
        return [model["name"] for model in self.send("GET", "/api/ps").json()["models"]]

    def anthropic(self, key="none"):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0)


def joined_choices(chunks):
    """The choices of a whole chat completion, from the chunks of a streamed one."""
    choices = {}
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        empty = {"index": choice["index"], "message": {"refusal": None}, "logprobs": None}
        whole = choices.setdefault(choice["index"], empty)
        assert whole.get("finish_reason") is None, "a chunk came after the choice's end"
        whole["finish_reason"] = choice["finish_reason"]
        message = whole["message"]
        for key, value in choice["delta"].items():
            if key == "tool_calls":
                for call in value:
                    assert call.pop("index") == len(message.setdefault(key, []))
                    message[key].append(call)
            else:
                message[key] = message.get(key, "") + value
        if choice["logprobs"]:
            whole["logprobs"] = whole["logprobs"] or {"content": [], "refusal": None}
            whole["logprobs"]["content"] += choice["logprobs"]["content"]
    for choice in choices.values():
        if "tool_calls" in choice["message"]:
            choice["message"].setdefault("content", None)
    return [choices[index] for index in sorted(choices)]
