"""Lockstep passes its own audit, in process and through its server, and every condition acts."""

import os
import re
import shutil
import socket

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.audits import Audit, only
from support.cases import AUDITED
from support.paths import FIXTURES
from support.program import INVALID_ARGUMENT, LIMIT, NOT_FOUND, assert_refused

RECALL = FIXTURES / "recall"
OWN_URL = object()  # stands for a port that the test holds
REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
long = pytest.mark.skipif(
    not os.environ.get("LOCKSTEP_LONG_AUDITS"), reason="LOCKSTEP_LONG_AUDITS is not set"
)


def assert_exact(audit, but=()):
    """None of these models reads images."""
    idle = set(but) | ({"images"} & set(audit.findings))
    assert audit.passed, audit
    assert set(audit.findings) - audit.called("exact") == audit.called("not exercised") == idle, (
        audit
    )


@pytest.mark.parametrize("effort", [[], ["--thorough"]], ids=["quick", "thorough"])
def test_the_trained_hybrid_is_exact_under_all_15_conditions_of_text(lockstep, effort):
    audit = Audit(lockstep, RECALL, *effort)
    assert_exact(audit)
    del audit.findings["images"]
    assert len(audit.findings) == 15
    assert audit["warm-cache"]["reused_tokens"] > audit["verify-block"]["reused_tokens"] >= 288
    assert audit["snapshots-evicted"]["reused_tokens"] == 0
    assert all(
        finding["rows"] == finding["same_top_tokens"] > 0 for finding in audit.findings.values()
    )


def test_every_drafter_is_tried(lockstep):
    note = Audit(lockstep, FIXTURES / "drafting", *only("drafters"))["drafters"]["note"]
    assert "ngram" in note
    assert "mtp" in note
    audit = Audit(lockstep, RECALL, "--draft", RECALL, *only("drafters"))
    assert_exact(audit)
    assert str(RECALL) in audit["drafters"]["note"]


@pytest.mark.parametrize("case", AUDITED)
def test_each_family_is_exact(lockstep, tiny, case):
    """Only a model with windows or recurrent layers has snapshots to evict."""
    info = lockstep.json("info", tiny(case))
    has_snapshots = info["window_tokens"] > 0 or info["recurrent_bytes"] > 0
    audit = Audit(lockstep, tiny(case), "--ctx", 512)
    assert_exact(audit, but=[] if has_snapshots else ["snapshots-evicted"])


@long
@pytest.mark.parametrize("name", REAL)
def test_a_real_model_is_exact(lockstep, hub_model, name):
    assert_exact(Audit(lockstep, hub_model(name)), but=["snapshots-evicted"])


def test_a_condition_that_cannot_act_is_not_called_exact(lockstep):
    audit = Audit(lockstep, RECALL, "--no-prefix-cache", "--draft", "none")
    idle = [
        "verify-block",
        "warm-cache",
        "snapshots-evicted",
        "pages-evicted",
        "restart",
        "drafters",
    ]
    assert_exact(audit, but=idle)
    assert not Audit(lockstep, RECALL, "--draft", "none", *only("drafters")).passed


def test_the_digest_follows_the_logits_and_nothing_else(lockstep, isa):
    def digest(*flags):
        return Audit(lockstep, RECALL, *only("padding"), *flags).report["digest"]

    assert digest("--isa", isa, "--threads", 3, "--chunk", 11) == digest() != digest("--kv", "f32")


def test_the_table_has_a_row_for_each_condition_and_the_digest(lockstep):
    flags = [RECALL, *only("padding", "threads")]
    lines = [line.split() for line in lockstep.output("audit", *flags).splitlines()]
    assert ["digest", Audit(lockstep, *flags).report["digest"]] in lines
    assert ["padding", "exact", "0", "0", "48/48", "0"] in [line[:6] for line in lines]


@pytest.mark.parametrize(
    ("words", "code", "phrase"),
    [
        ([], INVALID_ARGUMENT, "MODEL or --url"),
        ([RECALL, "--only", "wet"], INVALID_ARGUMENT, "causality, verify-block"),
        ([RECALL, "--url", OWN_URL], INVALID_ARGUMENT, "MODEL"),
        (["--url", OWN_URL, "--kv", "f32"], INVALID_ARGUMENT, "--kv"),
        ([RECALL, "--replay", "talk.json"], INVALID_ARGUMENT, "--url"),
        ([RECALL, "--ctx", 40], LIMIT, "needs a context of"),
        ([RECALL, "--html", "/nowhere/report.html"], NOT_FOUND, "/nowhere"),
    ],
)
def test_bad_flags_are_refused(lockstep, words, code, phrase):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        words = [url if word is OWN_URL else word for word in words]
        assert_refused(lockstep.attempt("audit", *words), code, phrase)


@pytest.fixture(scope="module")
def spelling_recall(tmp_path_factory):
    """The trained hybrid, with a character for each of its 64 tokens."""
    folder = shutil.copytree(RECALL, tmp_path_factory.mktemp("recall") / "model")
    characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXY0123456789Ġ.,"
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(characters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder


def test_the_trained_hybrid_is_exact_through_the_server(lockstep, serve, spelling_recall):
    server = serve(spelling_recall, "--cache-ram", "512K")
    audit = Audit(
        lockstep, "--url", server.url, "--generate", 200, "--require", "exact", "--seed", 1
    )
    assert_exact(audit)
    assert len(audit.findings) == 12
    assert server.wait_until_idle()["leaked_pages"] == 0


@pytest.mark.parametrize(
    ("name", "size"),
    [(REAL[0], ["--words", 27, "--generate", 4, "--pressure", 12])]
    + [pytest.param(name, [], marks=long) for name in REAL],
)
def test_a_real_model_is_exact_through_the_server(lockstep, serve, hub_model, name, size):
    server = serve(hub_model(name), "--quant", "q8_0", "--cache-ram", "8M" if size else "48M")
    assert_exact(Audit(lockstep, "--url", server.url, "--require", "exact", "--seed", 1, *size))


def test_drafts_on_and_off_are_exact_against_each_other(lockstep, serve, spelling_recall):
    plain = serve(spelling_recall, "--draft", "none", "--api-key", "first")
    drafting = serve(spelling_recall, "--draft", "ngram", "--draft-depth", 4, "--api-key", "second")
    servers = ["--url", plain.url, "--against", drafting.url, "--seed", 1]
    servers += ["--api-key", "first", "--against-api-key", "second"]
    audit = Audit(lockstep, *servers)
    assert_exact(audit)
    assert "drafts accepted: A 0 of 0" in audit["copying"]["note"]

    race = Audit(lockstep, *servers, "--require", "exact", "--repeat", 1, command="bench")
    assert_exact(race)
    assert race.report["drafts"].startswith("A: none reported; B: ")
    assert "accepted" in race.report["drafts"]


def test_the_page_opens_with_its_verdict_and_plots_only_what_differs(lockstep, tmp_path):
    flags = ["--only", "chunks", "--only", "images", "--kv", "f32", "--isa", "scalar"]
    table = lockstep.output("audit", RECALL, *flags, "--html", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    opening = html[html.index("<h1") : html.index("<table")]
    assert opening.startswith('<h1 class="exact">Exact: nothing differed in 1 condition. Another 1')
    version = lockstep.output("--version").strip()
    for fact in f"<dd>{RECALL}</dd>", "--kv f32", "<dt>CPU</dt>", "scalar kernels", version:
        assert fact in opening
    for heading in ("Condition", "Verdict", "Largest", "KL", "Top token", "Reused", "Note"):
        assert heading in table and re.search(f"<dt>{heading}</dt><dd>.{{20}}", html)
    assert "<svg" not in html
