"""Downloads from a loopback hub, with huggingface_hub as the reference for the cache's layout."""

import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

from support.fake_hub import Answer, FakeHub, blob_name, refusal, tree_entry
from support.hub_client import (
    CONFIG,
    GGUF,
    MODEL,
    SHARDED,
    SINGLE,
    SMALL,
    UNWANTED,
    WEIGHTS,
    Client,
    contents,
    layout,
    path_from,
)


def cut(size, pause=None):
    return lambda answer: replace(answer, cut_after=size, pause=pause)


def redirect(location):
    return lambda _: Answer(302, {"Location": location}, b"moved")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def hub():
    with FakeHub() as server:
        server.publish(MODEL, SINGLE | UNWANTED)
        yield server


@pytest.fixture
def client(build, tmp_path, hub):
    return Client(build, tmp_path, hub.url)


@pytest.fixture
def reference(hub, client):
    """Arguments that point huggingface_hub at the same hub and cache."""
    return {"endpoint": hub.url, "cache_dir": client.cache, "token": False}


# The cache


@pytest.mark.parametrize("files", [SINGLE, SHARDED], ids=["single", "sharded"])
def test_only_the_needed_files_are_fetched_once_each(hub, client, files):
    commit = hub.publish(MODEL, files | UNWANTED)
    hub.page_size = 3
    folder = client.path("pull")
    assert folder == client.repository / "snapshots" / commit
    assert contents(folder) == files
    assert hub.downloaded_names() == sorted(files)
    assert len(hub.requests_for("/tree/")) > 3


def test_the_layout_equals_that_of_huggingface_hub(client, reference, tmp_path):
    client.path("pull")
    other = tmp_path / "reference"
    snapshot_download(MODEL, allow_patterns=list(SINGLE), **reference | {"cache_dir": other})
    assert layout(client.repository) == layout(other / client.repository.name)
    assert (client.cache / ".locks" / client.repository.name).is_dir()


def test_huggingface_hub_uses_our_download(hub, client, reference):
    folder = client.path("pull")
    sent = hub.bytes_sent("/resolve/")
    for offline in (True, False):
        options = reference | {"allow_patterns": list(SINGLE), "local_files_only": offline}
        assert Path(snapshot_download(MODEL, **options)) == folder
    assert hub.bytes_sent("/resolve/") == sent
    scan = scan_cache_dir(client.cache)
    assert not scan.warnings and [set(repo.refs) for repo in scan.repos] == [{"main"}]


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_download_by_huggingface_hub_needs_no_request(hub, client, reference, has_listing):
    folder = Path(snapshot_download(MODEL, **reference))
    if not has_listing:
        shutil.rmtree(client.repository / "trees", ignore_errors=True)
    hub.requests.clear()
    assert client.path("info") == folder
    assert not hub.requests


@pytest.mark.parametrize("absent", ["two.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_partial_download_by_huggingface_hub_is_completed(hub, client, reference, absent):
    hub.publish(MODEL, SHARDED)
    for name in SHARDED.keys() - {absent}:
        hf_hub_download(MODEL, name, **reference)
    hub.requests.clear()
    assert "incomplete" in client.error("info", HF_HUB_OFFLINE="1")
    assert contents(client.path("info")) == SHARDED
    assert hub.downloaded_names() == [absent]


def test_a_cached_model_needs_no_request_and_a_second_pull_one(hub, client):
    folder = client.path("info")
    hub.requests.clear()
    assert client.path("info") == client.path("pull", HF_HUB_OFFLINE="true") == folder
    assert not hub.requests
    assert client.path("pull") == folder
    assert len(hub.requests) == 1


def test_only_pull_moves_to_a_new_commit_and_it_fetches_what_changed(hub, client):
    old = client.path("pull")
    commit = hub.publish(MODEL, SINGLE | {"chat_template.jinja": b"new"})
    hub.requests.clear()
    assert client.path("info") == old
    assert client.path("pull").name == client.path("info").name == commit
    assert hub.downloaded_names() == ["chat_template.jinja"]


def test_a_failed_update_leaves_the_old_commit_in_use(hub, client):
    old = client.path("pull")
    hub.publish(MODEL, SMALL | {"model.safetensors": b"new"})
    hub.fault("model.safetensors", lambda _: refusal(400))
    assert "status 400" in client.error("pull")
    assert client.path("info", HF_HUB_OFFLINE="1") == old


@pytest.mark.parametrize("name", ["chat_template.jinja", "model.safetensors"])
def test_a_truncated_cached_file_is_fetched_again(hub, client, name):
    (client.path("pull") / name).write_bytes(b"x")
    hub.requests.clear()
    assert contents(client.path("info")) == SINGLE
    assert hub.downloaded_names() == [name]


def test_a_revision_is_a_branch_or_a_commit(hub, client):
    commit = hub.publish(MODEL, SHARDED, "refs/pr/1")
    assert client.path("pull", f"{MODEL}@{commit}").name == commit
    assert not (client.repository / "refs").exists()
    assert client.path("pull", f"{MODEL}@refs/pr/1").name == commit
    assert contents(client.repository / "refs") == {"refs/pr/1": commit.encode()}
    assert "no branch, tag or commit 'v9'" in client.error("pull", f"{MODEL}@v9")


def test_a_gguf_tag_fetches_one_file_which_outlives_a_new_commit(hub, client):
    hub.publish(MODEL, GGUF)
    assert "it has Q4_0, Q8_0" in client.error("pull", f"{MODEL}:Q6_K")
    assert client.path("pull", f"{MODEL}:q8_0").read_bytes() == b"eight"
    assert hub.downloaded_names() == ["Q8_0/tiny #1-Q8_0.gguf"]
    hub.publish(MODEL, GGUF | {"README.md": b"new"})
    assert client.path("info", f"{MODEL}:Q4_0").read_bytes() == b"four"
    assert client.path("info", f"{MODEL}:Q8_0", HF_HUB_OFFLINE="1").read_bytes() == b"eight"


def test_variables_place_the_cache_in_the_standard_order(client, tmp_path):
    for variable, below in [
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HF_HOME", "hub"),
        ("HF_HUB_CACHE", ""),
    ]:
        client.variables[variable] = f"~/{variable}"
        assert client.path("pull").parents[2] == tmp_path / variable / below


def test_the_older_variables_apply_unless_the_newer_are_set(hub, client, tmp_path):
    hub.gates[MODEL] = "secret"
    client.variables |= {"HUGGINGFACE_HUB_CACHE": "~/older", "HUGGING_FACE_HUB_TOKEN": "secret"}
    assert "TRANSFORMERS_OFFLINE is set" in client.error("pull", TRANSFORMERS_OFFLINE="1")
    assert "gated" in client.error("pull", HF_TOKEN="another")
    folder = client.path("pull", TRANSFORMERS_OFFLINE="1", HF_HUB_OFFLINE="0")
    assert folder.parents[2] == tmp_path / "older"
    assert client.path("pull", HF_HUB_CACHE="~/newer").parents[2] == tmp_path / "newer"


def test_a_model_in_the_default_cache_stays_there_despite_the_older_variable(client):
    folder = client.path("pull")
    assert client.path("info", HUGGINGFACE_HUB_CACHE="~/older", HF_HUB_OFFLINE="1") == folder


def test_additional_templates_are_fetched_but_a_cache_without_them_still_runs(hub, client):
    files = SINGLE | {"additional_chat_templates/tool_use.jinja": b"{{ tools }}"}
    hub.publish(MODEL, files)
    folder = client.path("pull")
    assert contents(folder) == files
    for link in (folder / "additional_chat_templates").iterdir():
        link.resolve().unlink()
    shutil.rmtree(folder / "additional_chat_templates")
    hub.requests.clear()
    assert client.path("info") == client.path("info", HF_HUB_OFFLINE="1") == folder
    assert "`lockstep pull` adds" in client.start("info").communicate()[1]
    assert not hub.requests
    assert contents(client.path("pull")) == files


@pytest.mark.parametrize("model", [MODEL, f"hf.co/{MODEL}:latest"])
def test_the_default_gguf_is_named_in_a_notice_and_then_runs_offline(hub, client, model):
    hub.publish(MODEL, GGUF | {"tiny-Q4_K_M.gguf": b"usual", "mtp-tiny-Q4_K_M.gguf": b"head"})
    for offline in "01":
        output, errors = client.start("info", model, HF_HUB_OFFLINE=offline).communicate()
        assert Path(output.strip()).read_bytes() == b"usual"
        assert errors == f"using tiny-Q4_K_M.gguf; name another file as {MODEL}:TYPE\n"
    assert hub.downloaded_names() == ["mmproj-Q8_0.gguf", "tiny-Q4_K_M.gguf"]


def test_an_address_is_read_as_an_id_and_never_fetched(hub, client):
    hub.publish(MODEL, GGUF, "v2")
    page = f"{MODEL}/blob/v2/Q8_0/tiny%20%231-Q8_0.gguf?download=true"
    for site in ["https://huggingface.co", hub.url]:
        assert client.path("pull", f"{site}/{page}").read_bytes() == b"eight"
    assert not hub.requests_for("/blob/") and not hub.requests_for("download=")
    with FakeHub() as other:
        assert "HF_ENDPOINT" in client.error("pull", f"{other.url}/{page}")
    assert not other.requests


def test_paths_never_reach_the_network(hub, client):
    (client.home / MODEL).mkdir(parents=True)
    assert client.path("pull") == Path(MODEL)
    for missing in ["./owner/other", "owner/other.gguf", "~/other", "/no/such"]:
        assert f"{missing} does not exist" in client.error("pull", missing)
    assert not hub.requests


def test_an_unsupported_model_is_refused_before_its_weights(hub, client):
    config = CONFIG | {"model_type": "t5", "architectures": ["T5Model"]}
    hub.publish(MODEL, SINGLE | {"config.json": json.dumps(config).encode()})
    assert "'t5'" in client.error("pull")
    assert hub.downloaded_names() == sorted(SMALL)


# Interruptions


def test_a_killed_pull_is_incomplete_and_resumes_without_repeating_a_byte(hub, client):
    hub.fault("model.safetensors", cut(300_000, threading.Event()), times=1)
    process = client.start("pull")
    wait_until(lambda: client.partial.exists() and client.partial.stat().st_size == 300_000)
    process.kill()
    process.communicate()
    assert not list(client.repository.rglob("model.safetensors"))
    assert "HF_HUB_OFFLINE" in client.error("info", HF_HUB_OFFLINE="1")
    assert contents(client.path("info")) == SINGLE
    assert hub.bytes_sent("/resolve/") == sum(map(len, SINGLE.values()))


@pytest.mark.parametrize("stalls", [False, True], ids=["dropped", "stalled"])
def test_a_broken_transfer_resumes_by_itself(hub, client, stalls):
    hub.fault("model.safetensors", cut(1000, threading.Event() if stalls else None), times=1)
    started = time.monotonic()
    assert contents(client.path("pull", HF_HUB_DOWNLOAD_TIMEOUT="1" if stalls else "")) == SINGLE
    assert time.monotonic() - started < 20
    assert [request.first_byte for request in hub.requests_for("model.safetensors")] == [0, 1000]


def test_attempts_that_make_headway_are_not_counted(hub, client):
    files = SMALL | {"model.safetensors": WEIGHTS * 14}
    hub.publish(MODEL, files)
    hub.fault("model.safetensors", cut(1 << 20))
    assert contents(client.path("pull")) == files
    assert len(hub.requests_for("model.safetensors")) == 6


def test_attempts_are_bounded_and_keep_what_they_got(hub, client):
    hub.fault("model.safetensors", cut(10))
    assert "gave up after 4 attempts" in client.error("pull", notices=3)
    assert client.partial.read_bytes() == WEIGHTS[:40]


def test_a_busy_hub_is_asked_again_unless_it_wants_a_long_wait(hub, client):
    hub.fault("/revision/", lambda _: refusal(503), times=1)
    assert contents(client.path("pull")) == SINGLE
    hub.fault("/revision/", lambda _: Answer(429, {"Retry-After": 600}))
    assert "try again in 600 s" in client.error("pull")


def test_a_spent_quota_is_waited_for_unless_that_is_long(hub, client):
    def refuse_once(status, quota):
        hub.fault("/revision/", lambda _: Answer(status, {"RateLimit": quota}), times=1)

    refuse_once(429, '"api";r=0;t=0')
    assert "trying again in 1 s" in client.start("pull").communicate()[1]
    refuse_once(429, '"api";r=0;t=600')
    assert "try again in 601 s" in client.error("pull")
    for status, quota in [(429, '"api";r=7;t=600'), (503, '"api";r=0;t=600')]:
        refuse_once(status, quota)
        assert contents(client.path("pull")) == SINGLE


def test_a_server_that_ignores_the_range_starts_the_file_again(hub, client):
    client.leave_partial(WEIGHTS[:1000])
    hub.honours_range = False
    assert contents(client.path("pull")) == SINGLE
    assert hub.bytes_sent("model.safetensors") == len(WEIGHTS)


@pytest.mark.parametrize(
    ("saved", "first_bytes"),
    [(WEIGHTS, []), (bytes(1000), [1000, 0]), (WEIGHTS + b"x", [0])],
    ids=["whole", "damaged", "too long"],
)
def test_a_saved_part_is_used_only_if_it_is_right(hub, client, saved, first_bytes):
    client.leave_partial(saved)
    assert contents(client.path("pull")) == SINGLE
    assert [request.first_byte for request in hub.requests_for("model.safetensors")] == first_bytes


def test_two_processes_share_one_download(hub, client):
    pause = threading.Event()
    hub.fault("model.safetensors", cut(1000, pause))
    processes = [client.start("pull"), client.start("pull")]

    def has_a_waiter():
        waiters = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        return any("->" in line and str(p.pid) in line for line in waiters for p in processes)

    wait_until(lambda: hub.requests_for("model.safetensors") and has_a_waiter())
    pause.set()
    assert [contents(path_from(process)) for process in processes] == [SINGLE, SINGLE]
    assert hub.downloaded_names() == sorted(SINGLE)


# Refusals


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda body: body[::-1], "checksum"), (lambda body: body + b"x", "sent more")],
    ids=["changed", "longer"],
)
def test_wrong_content_never_becomes_visible(hub, client, name, change, message):
    hub.fault(f"/{name}", lambda answer: replace(answer, body=change(answer.body)), times=1)
    assert message in client.error("pull")
    assert not list(client.repository.rglob(name))
    assert not (client.repository / "blobs" / blob_name(name, SINGLE[name])).exists()
    assert contents(client.path("pull")) == SINGLE


def test_a_misspelt_id_says_so_and_leaves_nothing(client):
    for token in ["", "secret"]:
        assert "check the spelling" in client.error("info", "owner/tinny", HF_TOKEN=token)
    assert not client.cache.exists()


def test_a_gated_model_needs_its_token(hub, client):
    hub.gates[MODEL] = "secret"
    assert f"gated; ask for access at {hub.url}/{MODEL} and set HF_TOKEN" in client.error("pull")
    (client.cache.parent / "token").write_text("secret\n")
    assert "gated" in client.error("pull", HF_TOKEN="another")
    assert contents(client.path("pull")) == SINGLE


def test_no_network_and_offline_each_say_what_to_do(hub, client):
    assert "unset it" in client.error("info", HF_HUB_OFFLINE="1")
    assert not hub.requests
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert f"cannot reach {endpoint}" in client.error("info", HF_ENDPOINT=endpoint)


def listing_with(**changes):
    entries = [tree_entry(*file) for file in SINGLE.items()]
    return Answer(body=json.dumps([*entries[:-1], entries[-1] | changes]).encode())


@pytest.mark.parametrize(
    ("part", "answer", "message"),
    [
        ("/revision/", Answer(body=b"<html>Sign in</html>"), "expected JSON"),
        ("/revision/", Answer(body=b'{"sha": "../../../out"}'), "hexadecimal"),
        ("/revision/", Answer(body=b" " * (33 << 20)), "larger than the limit"),
        ("/revision/", Answer(302, {"Location": "main"}), "redirects more than"),
        ("/revision/", Answer(302, {"Location": "file:///no/such"}), "not a secure web address"),
        ("/tree/", listing_with(path="../../../out.gguf"), "inside the repository"),
        ("/tree/", listing_with(lfs={"oid": "../../out", "size": 1}), "hexadecimal"),
        ("/tree/", listing_with(lfs={"oid": "*" * 64, "size": 1}), "gated"),
        ("/tree/", Answer(headers={"Link": '</tree/>; rel="next"'}, body=b"[]"), "200 pages"),
    ],
)
def test_nonsense_from_the_hub_writes_nothing(hub, client, part, answer, message):
    hub.fault(part, lambda _: answer)
    assert message in client.error("pull")
    assert not list(client.home.iterdir())


def test_weights_beyond_the_free_space_are_not_started(hub, client):
    size = shutil.disk_usage(client.home).total + 1
    hub.fault("/tree/", lambda _: listing_with(size=size, lfs={"oid": "a" * 64, "size": size}))
    assert "free some space" in client.error("pull")
    assert not hub.requests_for("model.safetensors")


@pytest.fixture
def small_disk(client):
    client.cache.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", client.cache]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting is not allowed")
    yield client.cache
    subprocess.run(["umount", "--lazy", client.cache], check=True)


def test_a_disk_that_fills_up_keeps_the_part_for_resuming(hub, client, small_disk):
    def fill_disk(answer):
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - 131072))
        return answer

    hub.fault("model.safetensors", fill_disk, times=1)
    assert "No space left on device; free some space" in client.error("pull")
    saved = client.partial.stat().st_size
    (small_disk / "filler").unlink()
    assert contents(client.path("pull")) == SINGLE
    assert hub.requests_for("model.safetensors")[-1].first_byte == saved > 0


# The token and certificates


@pytest.mark.parametrize("elsewhere", ["port", "host", "nowhere"])
def test_the_token_follows_a_redirect_only_within_the_endpoint(hub, client, elsewhere):
    with FakeHub() as other:
        server = other if elsewhere == "port" else hub
        server.publish("file/server", {"large.bin": WEIGHTS})
        base = {"port": other.url, "host": hub.url.replace("127.0.0.1", "localhost"), "nowhere": ""}
        hub.fault(
            "model.safetensors", redirect(f"{base[elsewhere]}/file/server/resolve/main/large.bin")
        )
        client.leave_partial(WEIGHTS[:1000])
        assert contents(client.path("pull", HF_TOKEN="secret")) == SINGLE
    [request] = server.requests_for("large.bin")
    assert request.token == ("secret" if elsewhere == "nowhere" else None)
    assert request.first_byte == 1000
    assert {request.token for request in hub.requests_for(MODEL)} == {"secret"}


def test_the_token_does_not_follow_a_page_link_to_another_server(hub, client):
    with FakeHub() as other:
        other.publish(MODEL, SINGLE)
        link = {"Link": f'<{other.url}/api/models/{MODEL}/tree/main>; rel="next"'}
        hub.fault("/tree/", lambda _: Answer(headers=link, body=b"[]"))
        assert contents(client.path("pull", HF_TOKEN="secret")) == SINGLE
    assert [request.token for request in other.requests] == [None]


def test_a_malformed_token_is_neither_sent_nor_shown(hub, client):
    message = client.error("pull", HF_TOKEN="secret\r\nHeader: value")
    assert "HF_TOKEN" in message and "secret" not in message
    assert not hub.requests


def test_tls_trusts_the_named_certificates_and_never_falls_back_to_http(hub, client, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "trusted" / "hub.pem"
    certificate.parent.mkdir()
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    for command in ([*options.split(), "-keyout", key, "-out", certificate], ["rehash", "trusted"]):
        subprocess.run(["openssl", *command], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FakeHub(tls) as secure:
        secure.publish(MODEL, SINGLE)
        client.variables["HF_ENDPOINT"] = secure.url
        assert "SSL_CERT_FILE" in client.error("pull")
        assert contents(client.path("pull", SSL_CERT_FILE=certificate)) == SINGLE
        assert contents(client.path("pull", CURL_CA_BUNDLE=certificate)) == SINGLE
        assert contents(client.path("pull", SSL_CERT_DIR=certificate.parent)) == SINGLE
        secure.fault("/revision/", redirect(f"{hub.url}/api/models/{MODEL}"))
        assert "not a secure" in client.error("pull", SSL_CERT_FILE=certificate)
    assert not hub.requests
