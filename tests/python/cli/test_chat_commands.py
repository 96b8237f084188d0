"""The chat's slash commands. Each answer is compared with a cold run of the same messages."""

import json

import pytest

from support.image_files import photo
from support.terminal import READY, SHORT, exit_code, gist, say, type_in


@pytest.fixture
def cold(lockstep):
    """The gist of the answer to texts that the user and the assistant take turns to say."""

    def answer(model, *texts, flags=(), system=None):
        roles = ["user", "assistant"] * len(texts)
        messages = [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]
        line = json.dumps({"messages": messages} | ({"system": system} if system else {}))
        words = ["run", model, "--batch", "-", *SHORT, *flags]
        return gist(json.loads(lockstep.output(*words, stdin=line.encode())))

    return answer


def command(chat, line, *phrases):
    type_in(chat, line)
    chat.expect_exact("\n")  # which ends the echo
    for phrase in phrases:
        chat.expect_exact(phrase)


def test_help_names_every_command_and_bye_leaves(talker, terminal):
    chat = terminal(talker)
    names = ["/help", "/set", "/system", "/retry", "/model", "/image", "/save", "/clear", "/bye"]
    command(chat, "/help", *names)
    type_in(chat, "/bye")
    assert exit_code(chat) == 0


def test_a_near_miss_gets_a_hint_and_other_slashes_reach_the_model(talker, terminal, cold):
    chat = terminal(talker, *SHORT)
    for typed, meant in [
        ("/hlep", "/help"),
        ("/sytem Be brief", "/system"),
        ("/BYE", "/bye"),
        ("/quit", "/bye"),
        ("/models", "/model"),
    ]:
        command(chat, typed, f"did you mean {meant}?")
    command(chat, "/clear the table", "takes nothing after it")
    for message in ["/no_think Hi", "/think", "/model/a.gguf is big", "/sys", "// set", " /bye"]:
        assert gist(say(chat, message)) == cold(talker, message)
        type_in(chat, "/clear")


def test_set_changes_what_the_flag_would_and_a_bad_value_changes_nothing(talker, terminal, cold):
    chat = terminal(talker, *SHORT)
    for change in ["temperature 1.5", "parameter top_k 50", "seed=7"]:
        command(chat, f"/set {change}", "lockstep: set")
    for change, phrase in [
        ("temperature -1", "from 0"),
        ("top-k many", "whole number"),
        ("logit-bias 999=1", "0 to 258"),
        ("seed", "expected /set seed N"),
        ("temprature 1", "did you mean temperature?"),
        ("ctx 100", "--session FILE --ctx"),
    ]:
        command(chat, f"/set {change}", phrase)
    command(chat, "/set", "temperature", "1.5", "top-k", "50", "seed", "7")
    flags = ["--temperature", 1.5, "--top-k", 50, "--seed", 7]
    assert gist(say(chat, "Hi")) == cold(talker, "Hi", flags=flags) != cold(talker, "Hi")
    type_in(chat, "/set temperature default")
    assert gist(say(chat, "/retry")) == cold(talker, "Hi")


def test_system_keeps_the_conversation_and_outlasts_clear(talker, terminal, cold):
    chat = terminal(talker, *SHORT, "--system", "Old")
    first = say(chat, "Hi")["text"]
    command(chat, '/system "Be brief"', "is set")
    command(chat, "/system", "Be brief")
    assert gist(say(chat, "Ho")) == cold(talker, "Hi", first, "Ho", system="Be brief")
    type_in(chat, "/clear")
    assert gist(say(chat, "Ho")) == cold(talker, "Ho", system="Be brief")
    command(chat, '/system ""', "is removed")
    assert gist(say(chat, "/retry")) == cold(talker, "Ho")


def test_retry_replaces_the_last_answer(talker, terminal, cold):
    chat = terminal(talker, *SHORT)
    command(chat, "/retry", "no answer to try again")
    first = say(chat, "Hi")
    assert gist(say(chat, "/retry")) == gist(first)
    chat.expect_exact("/set temperature")
    type_in(chat, "/set temperature 100")
    second = say(chat, "/retry")
    assert second["prompt_tokens"] == first["prompt_tokens"] and second["cached_tokens"] > 0
    assert second["tokens"] != first["tokens"]
    type_in(chat, "/set temperature 0")
    assert gist(say(chat, "Ho")) == cold(talker, "Hi", second["text"], "Ho")


def test_model_carries_the_conversation_over_and_a_failure_loses_nothing(
    talker, hybrid_talker, terminal, cold, tmp_path
):
    chat = terminal(talker, *SHORT)
    first = say(chat, "Hi")["text"]
    command(chat, f"/model {tmp_path}/absent.gguf", "does not exist", f"goes on with {talker}")
    second = say(chat, "Ho")
    assert gist(second) == cold(talker, "Hi", first, "Ho") and second["cached_tokens"] > 0
    command(chat, f"/model {hybrid_talker}", f"the model is {hybrid_talker}")
    command(chat, f"/save {tmp_path}/talk", "saved")
    expected = cold(hybrid_talker, "Hi", first, "Ho", second["text"], "So?")
    assert gist(say(chat, "So?")) == expected
    assert gist(say(terminal(hybrid_talker, *SHORT, "--session", tmp_path / "talk"), "So?")) == (
        expected
    )


def test_pictures_are_saved_and_keep_out_a_model_that_cannot_see(
    lockstep, viewer, talker, terminal, tmp_path
):
    photo().save(tmp_path / "photo.png")
    flags = [*SHORT, "--logit-bias", "64=100"]
    chat = terminal(viewer, *flags, "--image", tmp_path / "photo.png")
    first = say(chat, "What?")
    command(chat, f"/model {talker}", "no vision tower", "goes on with")
    assert gist(say(chat, "/retry")) == gist(first)
    command(chat, f"/save {tmp_path}/talk", "saved")
    resumed = lockstep.json("run", viewer, "Sure?", *flags[1:], "--session", tmp_path / "talk")
    assert gist(resumed) == gist(say(chat, "Sure?")) and resumed["tower_passes"] == 0


def test_save_is_resumed_by_session_and_overwrites_only_when_forced(
    lockstep, talker, terminal, tmp_path
):
    path, notes = tmp_path / "my talk", tmp_path / "notes"
    notes.write_text("mine")
    chat = terminal(talker, *SHORT, "--system", "Be brief")
    command(chat, f"/save {path}", "no conversation")
    say(chat, "Hi")
    command(chat, "/save", "needs a file")
    command(chat, f"/save {tmp_path}/absent/talk", "absent/talk")
    command(chat, f"/save {path}", "--session")
    saved = path.read_bytes()
    last = say(chat, "Ho")
    command(chat, f"/save {path}", "exists")
    command(chat, f"/save --force {notes}", "not a session file")
    assert (path.read_bytes(), notes.read_text()) == (saved, "mine")
    command(chat, f"/save --force '{path}'", "saved")
    resumed = lockstep.json("run", talker, "So?", *SHORT[1:], "--session", path)
    assert gist(resumed) == gist(say(chat, "So?"))
    assert resumed["cached_tokens"] >= last["prompt_tokens"]


def test_speed_is_shown_only_when_asked_for(talker, terminal):
    chat = terminal(talker, *SHORT)
    say(chat, "Hi")
    type_in(chat, "/set verbose")
    assert "tokens/s" not in chat.before
    say(chat, "Ho")
    chat.expect(r"answer 8 at [\d.]+ tokens/s; prompt \d+ \([1-9]\d* cached\)")
    assert "tokens/s" in terminal(talker, "Hi", *SHORT, "--verbose").read()


def test_a_full_context_says_what_to_do_and_that_works(lockstep, talker, terminal, tmp_path):
    flags = ["--json", "--logit-bias", "64=100"]
    chat = terminal(talker, *flags, "--ctx", 64)
    assert say(chat, "Hi")["finish_reason"] == "context_full"
    for phrase in ["is full", "/clear", "--session FILE --ctx 128"]:
        chat.expect_exact(phrase)
    command(chat, "Ho", "the context holds 64", "/clear", "--ctx 128")
    command(chat, f"/save {tmp_path}/talk", "saved")
    chat.expect_exact(READY)
    words = ["Ho", *flags, "--ctx", 128, "--session", tmp_path / "talk"]
    assert json.loads(lockstep.output("run", talker, *words))["prompt_tokens"] > 64
