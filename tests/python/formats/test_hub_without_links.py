"""The hub's cache on a disk without links, which is how most users of Windows have it."""

import os
import subprocess
import sys

import pytest
from huggingface_hub import scan_cache_dir, snapshot_download

from support.fake_hub import FakeHub
from support.hub_client import MODEL, SINGLE, UNWANTED, contents, layout
from support.program import UNDER_WINE

REPOSITORY = "models--owner--tiny"


@pytest.fixture
def hub():
    with FakeHub() as server:
        server.publish(MODEL, SINGLE | UNWANTED)
        yield server


@pytest.fixture
def cache(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "кэш 模型"))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    if not UNDER_WINE:  # which cannot make links anyway
        monkeypatch.setenv("HF_HUB_DISABLE_SYMLINKS", "1")
    return tmp_path / "кэш 模型"


def snapshot(cache):
    return cache / REPOSITORY / "snapshots" / (cache / REPOSITORY / "refs/main").read_text()


def download_with_reference(cache):
    """The variable is read when the library is imported, so this takes a new process."""
    call = f"snapshot_download({MODEL!r}, allow_patterns={list(SINGLE)}, cache_dir={str(cache)!r})"
    command = [sys.executable, "-c", f"from huggingface_hub import snapshot_download; {call}"]
    subprocess.run(command, env=os.environ | {"HF_HUB_DISABLE_SYMLINKS": "1"}, check=True)


def test_the_layout_equals_that_of_huggingface_hub(lockstep, cache, tmp_path):
    lockstep.output("pull", MODEL)
    download_with_reference(tmp_path / "reference")
    assert layout(cache / REPOSITORY) == layout(tmp_path / "reference" / REPOSITORY)
    assert not list((cache / REPOSITORY / "blobs").iterdir())
    assert not scan_cache_dir(cache).warnings
    found = snapshot_download(
        MODEL, allow_patterns=list(SINGLE), cache_dir=cache, local_files_only=True
    )
    assert found == str(snapshot(cache))


def test_what_huggingface_hub_fetched_is_not_fetched_again(lockstep, hub, cache):
    download_with_reference(cache)
    hub.requests.clear()
    lockstep.output("pull", MODEL)
    assert hub.downloaded_names() == []


def test_a_new_commit_fetches_only_what_has_changed(lockstep, hub, cache):
    lockstep.output("pull", MODEL)
    first = snapshot(cache)
    changed = SINGLE | {"chat_template.jinja": b"{{ messages[0] }}"}
    hub.publish(MODEL, changed)
    hub.requests.clear()
    lockstep.output("pull", MODEL)
    assert hub.downloaded_names() == ["chat_template.jinja"]
    assert (contents(first), contents(snapshot(cache))) == (SINGLE, changed)


def test_downloads_at_once_fetch_each_file_once(lockstep, hub, cache):
    processes = [subprocess.Popen([lockstep.path, "pull", MODEL]) for _ in range(4)]
    assert [process.wait(60) for process in processes] == [0] * 4
    assert hub.downloaded_names() == sorted(SINGLE)
    assert contents(snapshot(cache)) == SINGLE


def test_a_download_is_listed_and_removed(lockstep, hub, cache, talker):
    hub.publish(MODEL, contents(talker))
    lockstep.output("pull", MODEL)
    assert MODEL in lockstep.output("list")
    lockstep.output("rm", MODEL, "--yes")
    assert not (cache / REPOSITORY).exists()
