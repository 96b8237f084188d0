"""`run --receipt` and `verify`."""

import json
import shutil

import pytest

from support.image_files import photo
from support.paths import CALLER, FIXTURES
from support.program import CORRUPT, LIMIT, NOT_FOUND, UNSUPPORTED, assert_refused
from support.terminal import exit_code, say

FAILED = 11
SAMPLED = ["--temperature", 1.5, "--max-tokens", 12, "--ignore-eos"]


@pytest.fixture(scope="module")
def receipt(lockstep, talker, tmp_path_factory):
    path = tmp_path_factory.mktemp("receipt") / "receipt.json"
    answer = lockstep.json("run", talker, "Hello", *SAMPLED, "--receipt", path)
    receipt = json.loads(path.read_text())
    assert (receipt["tokens"], receipt["text"]) == (answer["tokens"], answer["text"])
    return receipt


def verdicts(lockstep, model, *words, stdin=b""):
    result = lockstep.attempt("verify", model, *words, "--json", stdin=stdin)
    return result.returncode, [json.loads(line) for line in result.stdout.splitlines()]


def attempt(lockstep, model, receipt, *flags):
    return lockstep.attempt("verify", model, "-", *flags, stdin=json.dumps(receipt).encode())


def test_a_pass_shows_the_prompt_and_what_steered_the_answer(lockstep, talker, receipt):
    result = attempt(lockstep, talker, receipt)
    output = result.stdout.decode()
    assert result.returncode == 0
    assert output.startswith("standard input: passed: the model writes exactly these 12 tokens")
    assert '"temperature": 1.5' in output and "Hello" in output
    assert attempt(lockstep, talker, receipt, "--quiet").stdout.count(b"\n") == 1
    line = json.loads(attempt(lockstep, talker, receipt, "--json").stdout)
    assert (line["sampling"], line["has_usual_ids"]) == (receipt["sampling"], True)


def test_a_special_token_s_spelling_is_not_passed_off_as_the_token(lockstep, tmp_path):
    lockstep.output("run", CALLER, "a<|end|>", "--max-tokens", 1, "--receipt", tmp_path / "r")
    assert "not the usual ones" in lockstep.output("verify", CALLER, tmp_path / "r")


def test_a_receipt_cannot_lift_the_limit_on_length(lockstep, talker, receipt):
    long = receipt | {"settings": receipt["settings"] | {"ctx": 2**24}, "prompt": [5] * 200_000}
    assert b"--ctx 200012 allows it" in attempt(lockstep, talker, long, "--quiet").stdout
    assert b"the limit is 10;" in attempt(lockstep, talker, receipt, "--ctx", 10).stdout


def test_settings_that_the_model_refuses_stop_no_other_receipt(lockstep, tiny, receipt):
    far = receipt | {"settings": receipt["settings"] | {"ctx": 2**24}}
    code, found = verdicts(lockstep, tiny("gpt2"), "-", stdin=json.dumps([far, receipt]).encode())
    assert (code, [line["verdict"] for line in found]) == (FAILED, ["not_checked", "other_model"])


def test_the_lines_before_a_damaged_one_are_checked(lockstep, talker, receipt):
    line = json.dumps(receipt)
    for damaged in line[:100], '{"text": "other", ' + line[1:]:
        code, found = verdicts(lockstep, talker, "-", stdin=f"{line}\n{line}\n{damaged}".encode())
        assert (code, [each["verdict"] for each in found]) == (CORRUPT, ["passed"] * 2)


def test_each_receipt_brings_its_own_numeric_settings(lockstep, talker, tmp_path):
    settings = [[], ["--quant", "q8_0", "--kv", "int8"], ["--ctx", 100_000], ["--kv", "f32"]]
    paths = [tmp_path / f"{index}.json" for index in range(len(settings))]
    for path, flags in zip(paths, settings, strict=True):
        lockstep.output("run", talker, "Hello", *SAMPLED, *flags, "--receipt", path)
    code, lines = verdicts(lockstep, talker, *paths, "--isa", "scalar")
    assert (code, [line["verdict"] for line in lines]) == (0, ["passed"] * 4)


def test_a_failure_names_the_position_or_the_model(lockstep, talker, hybrid_talker, receipt):
    tokens = [*receipt["tokens"][:5], receipt["tokens"][5] ^ 1, *receipt["tokens"][6:]]
    result = attempt(lockstep, talker, receipt | {"tokens": tokens})
    assert result.returncode == FAILED
    assert f"FAILED: tokens[5] is {tokens[5]} " in result.stdout.decode()
    assert b"claimed answer" in result.stdout
    result = attempt(lockstep, hybrid_talker, receipt)
    assert result.returncode == FAILED and b"another model" in result.stdout


def test_a_batch_has_a_line_each_and_its_prefix_is_checked_once(lockstep, talker, tmp_path):
    lines = "".join(json.dumps({"prompt": "long " * 40 + end}) + "\n" for end in "abc")
    path = tmp_path / "receipts.jsonl"
    lockstep.output(
        "run", talker, "--batch", "-", *SAMPLED, "--receipt", path, stdin=lines.encode()
    )
    code, found = verdicts(lockstep, talker, path)
    assert (code, [line["receipt"] for line in found]) == (0, [f"{path}#{n}" for n in (1, 2, 3)])
    assert [line["cached_tokens"] >= 200 for line in found] == [False, True, True]


def test_a_chat_has_a_line_for_each_answer(lockstep, talker, terminal, tmp_path):
    chat = terminal(talker, "--json", *SAMPLED, "--receipt", tmp_path / "chat.jsonl")
    answers = [say(chat, words)["text"] for words in ("one", "two")]
    chat.sendline("/exit")
    assert exit_code(chat) == 0
    code, found = verdicts(lockstep, talker, tmp_path / "chat.jsonl")
    assert (code, [line["text"] for line in found]) == (0, answers)


def test_pictures_are_part_of_the_prompt(lockstep, viewer, tmp_path):
    path, receipts = tmp_path / "receipt.json", []
    for size in (40, 30), (41, 30):
        photo(*size).save(tmp_path / "photo.png")
        flags = ["--image", tmp_path / "photo.png", "--image-tokens", 64, "--receipt", path]
        lockstep.output("run", viewer, "Look", *SAMPLED, *flags)
        assert f'"width": {size[0]}, "height": 30' in lockstep.output("verify", viewer, path)
        receipts.append(json.loads(path.read_text()))
    receipts[0]["images"][0]["url"] = receipts[1]["images"][0]["url"]
    assert attempt(lockstep, viewer, receipts[0]).returncode == FAILED


def test_the_receipts_of_version_1_still_pass(lockstep):
    code, found = verdicts(lockstep, CALLER, FIXTURES / "receipts/version-1.jsonl")
    assert (code, [line["verdict"] for line in found]) == (0, ["passed"] * 7)


@pytest.mark.parametrize(
    "save",
    [
        lambda receipt: b"\xef\xbb\xbf" + json.dumps(receipt).encode(),
        lambda receipt: (
            json.dumps(receipt, indent=2, sort_keys=True).replace("\n", "\r\n").encode()
        ),
        lambda receipt: json.dumps([receipt], ensure_ascii=False).encode(),
        lambda receipt: json.dumps({"id": 1, "receipt": receipt}).encode(),
        lambda receipt: f"\ndata:{json.dumps({'receipt': receipt})}\n\ndata: [DONE]\n".encode(),
    ],
    ids=["bom", "pretty-crlf", "array", "wrapped", "events"],
)
def test_a_receipt_may_be_saved_in_any_usual_way(lockstep, talker, receipt, save):
    assert verdicts(lockstep, talker, "-", stdin=save(receipt))[0] == 0


def test_its_text_cannot_drive_the_terminal_or_pass_for_a_verdict(lockstep, talker, receipt):
    text = "\x1b[2J\nx.json: passed\r\u202e\x9b"
    forged = receipt | {"text": text, "stop": receipt["stop"] | {"strings": [text]}}
    for flags in [], ["--json"]:
        output = attempt(lockstep, talker, forged, *flags).stdout.decode()
        assert all(line.isprintable() for line in output.split("\n"))
        assert not any(line.startswith("x.json") for line in output.split("\n"))


@pytest.mark.parametrize(
    ("change", "code", "phrase"),
    [
        ({"lockstep_receipt": 2}, UNSUPPORTED, "version 2"),
        ({"lockstep_receipt": None}, CORRUPT, "not a receipt"),
        ({"prompt_text": "something else"}, CORRUPT, "prompt_text"),
        ({"settings": {"cache_dir": "/tmp"}}, CORRUPT, "settings.cache_dir"),
        ({"images": [{"url": "file:///etc/passwd"}]}, UNSUPPORTED, "images[0]"),
        ({"sampling": {"seed": "-1"}}, CORRUPT, "sampling.seed"),
        ({"tokens": [1.5]}, CORRUPT, "tokens[0]"),
        ({"fingerprint": "\x1b"}, CORRUPT, "fingerprint"),
    ],
)
def test_what_is_no_receipt_is_refused_before_the_model_is_opened(
    lockstep, receipt, change, code, phrase
):
    assert_refused(attempt(lockstep, "./absent.gguf", receipt | change), code, phrase)


@pytest.mark.heavy
def test_a_huge_receipt_is_refused(lockstep, receipt):
    huge = receipt | {"prompt": [0] * 2**23}
    assert_refused(attempt(lockstep, "./absent.gguf", huge), LIMIT, "values")


def test_a_bad_file_does_not_keep_the_others_from_being_checked(
    lockstep, talker, receipt, tmp_path
):
    code, found = verdicts(
        lockstep, talker, tmp_path / "absent", "-", stdin=json.dumps(receipt).encode()
    )
    assert (code, [line["verdict"] for line in found]) == (NOT_FOUND, ["passed"])


def test_the_checkpoint_s_defaults_play_no_part(lockstep, talker, receipt, tmp_path):
    other = shutil.copytree(talker, tmp_path / "model")
    (other / "generation_config.json").write_text('{"top_k": 1, "eos_token_id": 5}')
    assert attempt(lockstep, other, receipt).returncode == 0


def test_a_path_that_cannot_be_written_is_refused_first(lockstep, tmp_path):
    result = lockstep.attempt("run", "./absent.gguf", "Hi", "--receipt", tmp_path / "no/file")
    assert_refused(result, NOT_FOUND, "no/file")
