"""`lockstep rm`, on caches that the tests make. Each must stay valid for huggingface_hub."""

import fcntl
import hashlib
import os

import pytest
from huggingface_hub import scan_cache_dir

from support.fake_hub import FakeHub
from support.program import INVALID_ARGUMENT, NOT_FOUND, SYSTEM, UNSUPPORTED, assert_refused
from support.terminal import exit_code

MAIN, OLD = "a" * 40, "b" * 40
Q4 = {"m-Q4_K_M.gguf": b"4" * 400}
Q8 = {f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf": bytes([part]) * 400 for part in (1, 2)}
TOWER = {"mmproj-F16.gguf": b"t" * 100}


class Cache:
    def __init__(self, root):
        self.root = root

    def add(self, name, files, commit=MAIN, ref="main"):
        folder = self.root / f"models--owner--{name}"
        for path, content in files.items():
            blob = folder / "blobs" / hashlib.sha256(content).hexdigest()
            link = folder / "snapshots" / commit / path
            for each in (blob, link, folder / "refs" / ref):
                each.parent.mkdir(parents=True, exist_ok=True)
            blob.write_bytes(content)
            link.symlink_to(os.path.relpath(blob, link.parent))
        (folder / "refs" / ref).write_text(commit)
        return folder

    def files(self):
        """By repository and commit. The scan has no warnings, and no blob is left unused."""
        scan = scan_cache_dir(self.root)
        assert scan.warnings == []
        revisions = [(repo, each) for repo in scan.repos for each in repo.revisions]
        used = {file.blob_path for _, each in revisions for file in each.files}
        assert set(self.root.glob("models--*/blobs/*")) <= used
        return {
            (repo.repo_id, each.commit_hash): {
                file.file_path.relative_to(each.snapshot_path).as_posix() for file in each.files
            }
            for repo, each in revisions
        }


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "hub").mkdir()
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    return Cache(tmp_path / "hub")


@pytest.fixture
def rm(lockstep):
    return lambda name: lockstep.output("rm", name, "--yes")


def test_a_pulled_model_goes_whole_and_can_be_pulled_again(
    lockstep, talker, cache, rm, monkeypatch
):
    cache.add("other", Q4)
    before = cache.files()
    with FakeHub() as hub:
        hub.publish("owner/tiny", {path.name: path.read_bytes() for path in talker.iterdir()})
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        for _ in range(2):
            lockstep.output("pull", "owner/tiny")
            assert "removed owner/tiny" in rm("owner/tiny")
            assert cache.files() == before


def test_a_quantisation_goes_alone_and_the_tower_with_the_last(cache, rm):
    cache.add("m", Q4 | Q8 | TOWER)
    assert "800 B" in rm("owner/m:q8_0")
    assert cache.files() == {("owner/m", MAIN): {*Q4, *TOWER}}
    rm("hf.co/owner/m:m-Q4_K_M.gguf")
    assert list(cache.root.iterdir()) == []


def test_blobs_stay_while_another_file_or_snapshot_uses_them(lockstep, cache, rm):
    twin = {"m-Q4_0.gguf": Q4["m-Q4_K_M.gguf"]}
    cache.add("m", Q4 | Q8 | twin)
    cache.add("m", Q8, OLD, "v1")
    assert "freed 0 B" in rm("owner/m:Q4_K_M")
    assert f"owner/m@{OLD}" in lockstep.attempt("rm", "owner/m:Q8_0", "-y").stderr.decode()
    assert cache.files() == {("owner/m", MAIN): {*twin}, ("owner/m", OLD): {*Q8}}
    rm("owner/m@v1")
    assert cache.files() == {("owner/m", MAIN): {*twin}}


def test_a_snapshot_stays_while_another_revision_names_it(cache, rm):
    (cache.add("m", Q4) / "refs" / "v1").write_text(MAIN)
    rm("owner/m@v1")
    assert cache.files() == {("owner/m", MAIN): {*Q4}}


def test_content_that_repositories_share_goes_with_the_last(cache, rm):
    content = cache.root / "blobs" / "cc" / ("c" * 64)
    content.parent.mkdir(parents=True)
    (cache.root / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
    for name in "mn":
        (blob,) = (cache.add(name, Q4) / "blobs").iterdir()
        blob.replace(content)
        blob.symlink_to(os.path.relpath(content, blob.parent))
    rm("owner/m")
    assert cache.files() == {("owner/n", MAIN): {*Q4}}
    rm("owner/n:Q4_K_M")
    assert cache.files() == {} and not content.exists()


@pytest.mark.parametrize("linked", ["", "blobs", "snapshots", f"snapshots/{MAIN}"])
def test_nothing_is_removed_through_a_linked_folder(lockstep, cache, rm, tmp_path, linked):
    moved = cache.add("m", Q4 | Q8) / linked
    outside = moved.rename(tmp_path / "outside")
    moved.symlink_to(outside)
    before = set(outside.rglob("*"))
    assert_refused(lockstep.attempt("rm", "owner/m:Q8_0", "--yes"), UNSUPPORTED, "is a link")
    rm("owner/m")
    assert cache.files() == {} and set(outside.rglob("*")) == before


def test_a_linked_file_outside_the_cache_stays(cache, rm, tmp_path):
    (tmp_path / "mine.gguf").write_text("mine")
    (cache.add("m", Q4) / "snapshots" / MAIN / "m-Q6_K.gguf").symlink_to(tmp_path / "mine.gguf")
    assert "freed 0 B" in rm("owner/m:Q6_K")
    assert cache.files() == {("owner/m", MAIN): {*Q4}} and (tmp_path / "mine.gguf").exists()


def test_a_refusal_removes_nothing(lockstep, cache):
    folder = cache.add("m", Q4 | Q8)
    before = cache.files()
    for words, code, phrase in [
        (["owner/m"], INVALID_ARGUMENT, "add --yes"),
        (["owner/absent", "--yes"], NOT_FOUND, "lockstep list"),
        (["owner/m:Q5_0", "--yes"], NOT_FOUND, "Q4_K_M, Q8_0"),
        (["owner/m@v2", "--yes"], NOT_FOUND, "not downloaded"),
        (["owner/m@..", "--yes"], INVALID_ARGUMENT, "branch"),
        ([folder, "--yes"], INVALID_ARGUMENT, "your own files"),
        (["llama3:8b", "--yes"], INVALID_ARGUMENT, "Ollama"),
    ]:
        assert_refused(lockstep.attempt("rm", *words, stdin=b"y\n"), code, phrase)
    locks = cache.root / ".locks" / folder.name
    locks.mkdir(parents=True)
    with (locks / "blob.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert_refused(lockstep.attempt("rm", "owner/m", "--yes"), SYSTEM, "being downloaded")
    assert cache.files() == before


@pytest.mark.parametrize(("keys", "goes"), [("y\r", True), ("\r", False), ("\x04", False)])
def test_it_asks_first(lockstep, cache, spawn, keys, goes):
    cache.add("m", Q4 | Q8)
    child = spawn(lockstep.path, "rm", "owner/m:Q4_K_M")
    child.expect_exact("m-Q4_K_M.gguf")
    child.expect_exact("(400 B)? [y/N]")
    child.send(keys)
    assert exit_code(child) == 0
    assert cache.files() == {("owner/m", MAIN): {*Q8} if goes else {*Q4, *Q8}}


def test_a_plan_that_goes_stale_during_the_question_is_not_carried_out(lockstep, cache, spawn):
    cache.add("m", Q4 | Q8)
    child = spawn(lockstep.path, "rm", "owner/m:Q4_K_M")
    child.expect_exact("[y/N]")
    cache.add("m", Q4, OLD, "v1")
    child.send("y\r")
    assert exit_code(child) == SYSTEM
    assert cache.files() == {("owner/m", MAIN): {*Q4, *Q8}, ("owner/m", OLD): {*Q4}}
