"""State in a folder outlives the process, gives the cold run's bits, and survives any damage."""

import json
import os
import random
import resource
import shutil
import stat
import subprocess
import time

import pytest

from support.paths import FIXTURES
from support.program import CORRUPT, INVALID_ARGUMENT, NOT_FOUND, assert_refused, assert_same_bits
from support.server import wait_until
from support.stores import complete, entries, flip_bit, tokens

STORY = tokens("story", 203)
KILLS = int(os.environ.get("LOCKSTEP_KILLS", 200))


def stop(server):
    server.process.terminate()
    assert server.process.wait() == 0


@pytest.mark.parametrize("kv", ["f16", "q8_0", "int8"])
@pytest.mark.parametrize(
    "name", ["llama", "gpt2", "gemma3", "qwen3_5", "nemotron_h", "qwen4_exp", "deepseek_v3"]
)
def test_every_kind_of_state_is_the_same_file_on_any_path(lockstep, tmp_path, name, kv):
    """The second run has other kernels and chunks. For qwen4_exp, 203 is inside a block."""
    model, flags = FIXTURES / "gguf" / f"{name}.gguf", ["--kv", kv, "--keep", 1]
    lockstep.logits(model, STORY, *flags, "--cache-dir", tmp_path / "a")
    lockstep.logits(
        model, STORY, *flags, "--cache-dir", tmp_path / "b", "--isa", "scalar", "--chunk", 7
    )
    first, second = (
        {path.name: path.read_bytes() for path in entries(tmp_path / each)} for each in "ab"
    )
    assert first == second
    assert len(first) > 6

    longer = STORY + tokens("more", 9)
    resumed = lockstep.logits(model, longer, "--kv", kv, "--keep", 9, "--cache-dir", tmp_path / "b")
    assert_same_bits(resumed, lockstep.logits(model, longer, "--kv", kv, "--keep", 9))


@pytest.mark.parametrize(
    ("model", "most"), [("talker", [9, 11, 36]), ("hybrid_talker", [9, 1, 110])]
)
def test_after_a_restart_extending_repeating_and_branching_hit(
    serve, request, tmp_path, model, most
):
    model = request.getfixturevalue(model)
    first = serve(model, "--cache-dir", tmp_path)
    complete(first, STORY, max_tokens=1)
    stop(first)
    cold = serve(model, "--no-prefix-cache")
    prompts = [STORY + tokens("more", 9), STORY, STORY[:180] + tokens("branch", 5)]
    for prompt, limit in zip(prompts, most, strict=True):
        restarted = serve(model, "--cache-dir", tmp_path)
        answer, computed = complete(restarted, prompt)
        assert answer == complete(cold, prompt)[0]
        assert computed <= limit
        assert restarted.wait_until_idle()["restored_tokens_total"] == len(prompt) - computed
        assert restarted.metrics()["leaked_pages"] == 0


def test_what_memory_has_evicted_is_found_again(serve, hybrid_talker, tmp_path):
    server = serve(hybrid_talker, "--cache-dir", tmp_path, "--cache-ram", "256K")
    answer, _ = complete(server, STORY)
    wait_until(lambda: len(list(tmp_path.glob("*/*.tail"))) >= 3)
    for index in range(12):
        complete(server, tokens(f"other {index}", 200))
    assert complete(server, STORY) == (answer, 1)
    assert server.metrics()["restored_tokens_total"] > 0


def test_no_file_holds_what_another_request_left_in_memory(
    serve, lockstep, hybrid_talker, tmp_path
):
    busy = serve(hybrid_talker, "--cache-dir", tmp_path / "busy", "--cache-ram", "256K")
    for index in range(12):
        complete(busy, tokens(f"secret {index}", 200), cache_salt="other")
    fresh = serve(hybrid_talker, "--cache-dir", tmp_path / "fresh", "--draft", "none")
    for server in busy, fresh:
        complete(server, STORY)
        stop(server)
    for path in entries(tmp_path / "fresh"):
        assert path.read_bytes() == (tmp_path / "busy" / path.parent.name / path.name).read_bytes()


class Runs:
    """`lockstep run` on one prompt, whose answer never changes."""

    def __init__(self, lockstep, model, folder):
        self.lockstep, self.folder = lockstep, folder
        text = "".join(chr(ord("A") + token) for token in STORY)
        self.words = ["run", model, "--raw", text, "--max-tokens", 40, "--ignore-eos", "--json"]
        self.words += ["--temperature", 1, "--seed", 1, "--threads", 1]
        self.expected = json.loads(lockstep.output(*self.words))["tokens"]
        self.words += ["--cache-dir", folder]

    def cached(self, *flags, notice=None, prefix=(), **options):
        command = [*prefix, self.lockstep.path, *map(str, [*self.words, *flags])]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        assert notice is None or notice in done.stderr
        result = json.loads(done.stdout)
        assert result["tokens"] == self.expected or "--kv" in flags or "--quant" in flags
        return result["cached_tokens"]


@pytest.fixture
def runs(lockstep, hybrid_talker, tmp_path):
    return Runs(lockstep, hybrid_talker, tmp_path / "new" / "state")


def test_run_and_serve_share_private_files(runs, serve, hybrid_talker):
    assert (runs.cached(), runs.cached()) == (0, 202)
    assert complete(serve(hybrid_talker, "--cache-dir", runs.folder), runs.words[3])[1] == 1
    modes = {
        stat.S_IMODE(path.stat().st_mode)
        for path in [runs.folder, *runs.folder.glob("*"), *entries(runs.folder)]
    }
    assert modes == {0o700, 0o600}


def test_another_setting_or_salt_finds_nothing(runs, serve, hybrid_talker):
    runs.cached()
    assert runs.cached("--kv", "f32") == runs.cached("--quant", "q8_0") == 0
    server = serve(hybrid_talker, "--cache-dir", runs.folder)
    assert complete(server, runs.words[3], cache_salt="tenant")[1] == 203


def test_a_model_changed_under_its_name_and_size_finds_nothing(lockstep, own_talker, tmp_path):
    words = [
        "run",
        own_talker,
        "--raw",
        "x" * 99,
        "--max-tokens",
        1,
        "--cache-dir",
        tmp_path / "state",
    ]
    assert [lockstep.json(*words)["cached_tokens"] for _ in range(2)] == [0, 98]
    flip_bit(own_talker / "model.safetensors", -8)
    assert lockstep.json(*words)["cached_tokens"] == 0


def test_state_of_another_version_or_under_another_name_is_not_used(runs):
    runs.cached()
    (subfolder,) = runs.folder.iterdir()
    older = subfolder.rename(subfolder.with_name(subfolder.name[:-1] + "0"))
    assert runs.cached() == 0
    shutil.rmtree(older)
    first, *others = subfolder.glob("*.page")
    for path in others:
        shutil.copy(first, path)
    runs.cached(notice="damaged state")


def test_a_bad_entry_is_dropped_counted_and_written_again(runs, serve, hybrid_talker, lockstep):
    runs.cached()
    whole = {path: path.read_bytes() for path in entries(runs.folder)}
    for path in whole:
        path.write_bytes(whole[path][:-1])
    server = serve(hybrid_talker, "--cache-dir", runs.folder)
    assert complete(server, runs.words[3])[1] == 203
    assert server.metrics()["bad_entries_total"] >= 6
    stop(server)
    assert runs.cached() == 202


def test_kills_and_damage_never_change_an_answer_or_fail_a_start(runs, lockstep):
    chance = random.Random(1)
    start = time.monotonic()
    runs.cached()
    seconds = time.monotonic() - start
    hits = set()
    for _ in range(KILLS):
        for path in entries(runs.folder):
            if chance.random() < 0.3:
                path.unlink()
        victims = [
            subprocess.Popen(
                [lockstep.path, *map(str, runs.words)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for _ in range(2)
        ]
        time.sleep(chance.uniform(0, 1.2 * seconds))
        for victim in victims:
            victim.kill()
            assert victim.wait() in (0, -9)
        for path in entries(runs.folder):
            if chance.random() < 0.05 and path.stat().st_size > 0:
                flip_bit(path, chance.randrange(1 << 30))
            elif chance.random() < 0.05:
                os.truncate(path, chance.randrange(path.stat().st_size + 1))
        hits.add(runs.cached())
    assert {0, 202} <= hits


def test_a_full_disk_costs_only_time(runs):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert runs.cached(notice="cannot write to the cache", preexec_fn=limit_files) == 0
    assert list(runs.folder.glob("*/*")) == []


def test_a_read_only_folder_is_still_read(runs):
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    runs.cached("--max-tokens", 40)
    (subfolder,) = runs.folder.iterdir()
    max(subfolder.glob("*.tail"), key=lambda path: -path.stat().st_mtime_ns).unlink()
    subfolder.chmod(0o500)
    assert runs.cached(notice="cannot write to the cache", prefix=unprivileged) == 202


def test_a_file_in_the_folder_s_place_costs_only_time(runs):
    runs.folder.parent.write_text("mine")
    assert runs.cached(notice="cannot write to the cache") == 0


def test_the_size_limit_keeps_what_was_used_last(lockstep, talker, tmp_path):
    def cached(letter, *flags):
        words = ["--raw", letter * 200, "--max-tokens", 1, "--cache-dir", tmp_path, *flags]
        return lockstep.json("run", talker, *words)["cached_tokens"]

    cached("a")
    limit = sum(path.stat().st_size for path in entries(tmp_path)) * 5 // 2
    for letter in "baca":
        cached(letter, "--cache-dir-size", limit)
        assert sum(path.stat().st_size for path in entries(tmp_path)) <= limit
    assert (cached("a"), cached("c")) == (199, 199)
    assert 0 < cached("b") < 128  # it has lost its end, and not its start


def test_the_cache_command_lists_verifies_and_prunes_its_own_files(runs, lockstep):
    runs.cached()
    files, where = entries(runs.folder), ["--cache-dir", runs.folder]
    strangers = [runs.folder / "notes.txt", files[0].with_name("notes.page")]
    for path in strangers:
        path.write_text("mine")
    (model,) = lockstep.json("cache", *where)["models"]
    assert model["pages"] + model["tails"] == len(files)
    assert model["bytes"] == sum(path.stat().st_size for path in files)
    assert lockstep.json("cache", "verify", *where) == {"entries": len(files), "damaged": []}

    flip_bit(files[0], 99)
    done = lockstep.attempt("cache", "verify", *where)
    assert (done.returncode, files[0].name in done.stdout.decode()) == (CORRUPT, True)
    os.utime(files[1], (0, 0))
    assert lockstep.json("cache", "prune", *where, "--idle-days", 30)["removed"] == 2
    assert lockstep.json("cache", "prune", *where, "--size", 0)["bytes"] == 0
    assert {path for path in runs.folder.rglob("*") if path.is_file()} == set(strangers)


def test_bad_flags_are_refused(lockstep, talker, tmp_path):
    done = lockstep.attempt("run", talker, "Hi", "--cache-dir", tmp_path, "--no-prefix-cache")
    assert_refused(done, INVALID_ARGUMENT, "need the prefix cache")
    assert_refused(lockstep.attempt("cache", "--cache-dir", tmp_path / "no"), NOT_FOUND, "no")
    assert_refused(
        lockstep.attempt("cache", "burn", "--cache-dir", tmp_path), INVALID_ARGUMENT, "prune"
    )
