"""What the Windows build does in its own way. `scripts/package check` runs these under Wine."""

import json
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from support.fake_hub import FakeHub
from support.hub_client import MODEL, SINGLE, contents
from support.paths import ROOT
from support.program import SYSTEM, UNDER_WINE, Program, assert_refused
from support.server import Server, wait_until
from support.stores import Redis, complete, entries, tokens
from support.terminal import exit_code

pytestmark = pytest.mark.skipif(not UNDER_WINE, reason="the program is not the Windows build")

SHORT = ["--max-tokens", 8, "--ignore-eos", "--seed", 1]
TEXT = "café 日本 😀"
STORY = tokens("story", 203)


@pytest.fixture(scope="module")
def on_linux(tmp_path_factory):
    return Program(ROOT / "build/release/lockstep", tmp_path_factory.mktemp("linux"))


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def test_paths_arguments_and_streams_are_utf8_bytes(lockstep, on_linux, talker, tmp_path):
    model = windows_path(shutil.copytree(talker, tmp_path / f"модель {TEXT}"))
    assert lockstep.output("run", model, TEXT, *SHORT) == on_linux.output(
        "run", talker, TEXT, *SHORT
    )
    piped = f"{TEXT}\r\n\x1a\nend".encode()
    assert lockstep.output("tokenize", model, stdin=piped) == on_linux.output(
        "tokenize", talker, stdin=piped
    )
    lockstep.output("logits", model, "--tokens", 1, "--out", "NUL")
    lockstep.output("run", model, "a", *SHORT, "--receipt", "nul")


def test_a_prompt_that_starts_with_a_slash_is_no_flag(lockstep, on_linux, talker):
    words = ["run", talker, "/help", *SHORT]
    assert lockstep.output(*words) == on_linux.output(*words)


def test_a_session_goes_back_and_forth(lockstep, on_linux, hybrid_talker, tmp_path):
    for turn, program in enumerate([lockstep, on_linux, lockstep, lockstep]):
        words = ["run", hybrid_talker, f"{TEXT} {turn}", *SHORT, "--session"]
        answer = program.json(*words, tmp_path / TEXT)
        expected = on_linux.json(*words, tmp_path / "linux")
        assert answer["tokens"] == expected["tokens"]
        assert answer["cached_tokens"] == expected["cached_tokens"] >= 10 * turn
    assert sorted(path.name for path in tmp_path.iterdir()) == [TEXT, "linux"]


def test_linux_resumes_from_its_folder_store(serve, lockstep, on_linux, hybrid_talker, tmp_path):
    with Server(
        lockstep.path, hybrid_talker, "--cache-dir", windows_path(tmp_path / TEXT)
    ) as first:
        answer, _ = complete(first, STORY)
    assert entries(tmp_path / TEXT)
    for program in (lockstep, on_linux):
        with Server(program.path, hybrid_talker, "--cache-dir", tmp_path / TEXT) as later:
            assert complete(later, STORY) == (answer, 1)


def test_it_shares_redis_with_linux(lockstep, on_linux, hybrid_talker):
    with Redis() as redis:
        with Server(lockstep.path, hybrid_talker, "--cache-url", redis.url) as first:
            answer, _ = complete(first, STORY)
            wait_until(lambda: len(redis.ask("keys", "*.tail")) >= 3)
        for program in (lockstep, on_linux):
            with Server(program.path, hybrid_talker, "--cache-url", redis.url) as later:
                assert complete(later, STORY) == (answer, 1)


def test_two_servers_cannot_share_a_port(serve, lockstep, talker):
    result = lockstep.attempt("serve", talker, "--port", serve(talker).port)
    assert_refused(result, SYSTEM, "cannot listen")


def test_downloads_go_to_the_users_profile(lockstep, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    with FakeHub() as hub:
        hub.publish(MODEL, SINGLE)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        folder = lockstep.output("pull", MODEL).strip()
    assert re.match(r"C:\\users\\\w+\\\.cache\\huggingface\\hub\\models--owner--tiny\\", folder)
    drive = Path(os.environ["WINEPREFIX"], "drive_c")
    assert contents(drive / folder[3:].replace("\\", "/")) == SINGLE
    lockstep.output("rm", MODEL, "--yes")


def test_a_name_that_windows_forbids_is_passed_over(lockstep, monkeypatch, tmp_path):
    outside = {"..\\..\\..\\..\\outside.gguf": b"x"}
    with FakeHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        hub.publish(MODEL, outside)
        assert lockstep.attempt("pull", MODEL).returncode != 0
        hub.publish(MODEL, SINGLE | outside | {"eval/2024-01-01T12:00:00.json": b"{}"})
        lockstep.output("pull", MODEL)
        assert hub.downloaded_names() == sorted(SINGLE)


def test_a_model_in_use_is_not_half_removed(serve, lockstep, stores, talker, monkeypatch):
    stores.download("team/talker", talker)
    before = contents(stores.hub)
    serve("team/talker", "--weight-ram", 0, environment=stores.environment)
    monkeypatch.setenv("HF_HUB_CACHE", str(stores.hub))
    result = lockstep.attempt("rm", "team/talker", "--yes")
    assert b"another program is using it" in result.stderr
    assert contents(stores.hub) == before


def test_a_shell_s_pipes_end_as_they_do_on_linux(lockstep, talker):
    def shell(line):
        command = ["bash", "-c", line, "-", lockstep.path, talker]
        return subprocess.run(command, capture_output=True, timeout=30)

    assert shell('echo hi | "$1" tokenize "$2"').stdout.startswith(b"[")
    assert shell('"$1" run "$2" hi --ignore-eos --max-tokens 50 </dev/null | true').stderr == b""


def test_a_certificate_that_windows_does_not_trust_is_refused(lockstep, monkeypatch, tmp_path):
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out certificate"
    subprocess.run(["openssl", *options.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with FakeHub(tls) as hub:
        hub.publish(MODEL, SINGLE)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        result = lockstep.attempt("pull", MODEL)
    assert b"SSL_CERT_FILE" in result.stderr
    assert not hub.requests


class Console:
    """Wine redraws its console with escape codes of its own, so this reads just the text."""

    def __init__(self, child):
        self.child, self._unread = child, ""

    def expect(self, pattern):
        def text():
            return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", self._unread.replace("\x1b[1C", " "))

        while not (found := re.search(pattern, text())):
            self._unread += self.child.read_nonblocking(1 << 16, timeout=20)
        self._unread = text()[found.end() :]
        return found

    def type_in(self, keys):
        self.expect(">>> ")
        self.child.send(keys)


def test_the_console_chat_takes_any_character_and_ends_at_ctrl_d(on_linux, talker, terminal):
    chat = Console(terminal(talker, "--json", *SHORT, columns=1000))
    chat.type_in("café 日本\r")
    answer = json.loads(chat.expect(r'"tokens": (\[[^\]]*\])')[1])
    assert answer == on_linux.json("run", talker, "café 日本", *SHORT)["tokens"]
    chat.type_in('/save "C:\\é 日"\r')
    chat.expect(r"lockstep: .*C:\\é 日")
    chat.type_in("\x04")
    assert exit_code(chat.child) == 0


def test_ctrl_c_stops_an_answer_or_a_prompt_and_the_chat_goes_on(talker, terminal):
    only_a = ["--logit-bias", "64=100", "--ignore-eos"]
    chat = Console(terminal(talker, *only_a, "--ctx", 100_000, "--max-tokens", 90_000))
    chat.type_in("go\r")
    chat.expect("aaaa")
    chat.child.sendintr()
    chat.expect(">>> ")
    chat.child.sendintr()
    chat.type_in("/exit\r")
    assert exit_code(chat.child) == 0
